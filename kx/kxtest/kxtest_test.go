package kxtest

import (
	"bytes"
	crand "crypto/rand"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/neuralkx/neuralkx/kx"
)

// A toy sends the secret and then an acknowledgement, with one fault.
type toy struct {
	fault string
	runs  *atomic.Int32
}

func (a toy) Name() string {
	if a.fault == "name" {
		return "to\ny"
	}
	return "toy"
}

func (a toy) Start(role kx.Role, _ [32]byte, rand io.Reader) (kx.Exchange, error) {
	e := &toyExchange{fault: a.fault, role: role, secret: make([]byte, 8)}
	switch a.fault {
	case "own rand":
		rand = crand.Reader
	case "constant":
		return e, nil
	}
	_, err := io.ReadFull(rand, e.secret)
	if a.fault == "shared state" {
		e.secret[0] = byte(a.runs.Add(1))
	}
	return e, err
}

type toyExchange struct {
	fault  string
	role   kx.Role
	secret []byte
	calls  int
}

func (e *toyExchange) Next(in []byte) (out, secret []byte, err error) {
	e.calls++
	switch {
	case e.fault == "endless":
		return []byte{1}, nil, nil
	case e.fault == "silent":
		return nil, nil, nil
	case e.fault == "huge":
		return make([]byte, kx.DefaultMessageBytes+1), nil, nil
	case e.fault == "empty secret":
		return []byte{1}, []byte{}, nil
	case e.calls == 1 && e.role == kx.Initiator:
		return e.secret, nil, nil
	case e.calls == 1 && e.fault == "retains":
		e.secret = in
	case e.calls == 1 && e.fault == "panics":
		e.secret = bytes.Clone(in[:8:len(in)])
	case e.calls == 1 && e.fault != "differs":
		e.secret = bytes.Clone(in)
	case e.calls == 2 && (e.role == kx.Initiator || e.fault == "chatty"):
		return []byte{1}, e.secret, nil
	case e.calls >= 2:
		return nil, e.secret, nil
	}
	return []byte{1}, nil, nil
}

func TestSoundAgreementPasses(t *testing.T) { Run(t, toy{}) }

func TestEachFaultIsCaught(t *testing.T) {
	for fault, want := range map[string][]string{
		"name":         {"Name"},
		"constant":     {"FreshSecrets", "RandFails"},
		"own rand":     {"Repeatable", "RandFails"},
		"shared state": {"Concurrent"},
		"retains":      {"MessagesNotRetained"},
		"panics":       {"MalformedMessages"},
	} {
		var failed []string
		for _, c := range checks {
			if c.check(toy{fault, new(atomic.Int32)}) != nil {
				failed = append(failed, c.name)
			}
		}
		assert.Subset(t, failed, want, fault)
	}
	for _, fault := range []string{"endless", "silent", "huge", "empty secret", "differs", "chatty"} {
		_, err := Agree(toy{fault: fault}, testSeed, source(0))
		assert.ErrorIs(t, err, ErrContract, fault)
	}
}
