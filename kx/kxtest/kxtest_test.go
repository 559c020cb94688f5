package kxtest

import (
	"bytes"
	"crypto/mlkem"
	crand "crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/neuralkx/neuralkx/kx"
)

// A toy's initiator sends the secret, the responder an acknowledgement, and the
// initiator a last message. It has at most one fault.
type toy struct {
	fault  string
	shared *[2][8]byte // by role, for the fault "shared state"
}

func (a toy) Name() string {
	if a.fault == "name" {
		return "to\ny"
	}
	return "toy"
}

func (a toy) Start(role kx.Role, seed [32]byte, rand io.Reader) (kx.Exchange, error) {
	e := &toyExchange{fault: a.fault, role: role, secret: make([]byte, 8)}
	switch a.fault {
	case "no exchange":
		return nil, nil
	case "constant":
		return e, nil
	case "seeded generator":
		rand = mathrand.NewChaCha8(seed)
	case "shared state":
		e.secret = a.shared[role][:]
	}
	_, err := io.ReadFull(rand, e.secret)
	switch hash := sha256.Sum256(seed[:]); {
	case a.fault == "seed":
		e.secret = seed[:]
	case a.fault == "hashed seed":
		e.secret = hash[:]
	case a.fault == "ignores error" && role == kx.Responder:
		err = nil
	case a.fault == "hides error" && err != nil:
		err = errors.New("failed")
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
	case e.fault == "abrupt":
		return nil, e.secret, nil
	case e.fault == "huge":
		return make([]byte, kx.DefaultMessageBytes+1), nil, nil
	case e.fault == "empty secret":
		return []byte{1}, []byte{}, nil
	case e.calls == 1 && e.role == kx.Initiator:
		return e.secret, nil, nil
	case e.calls == 1 && e.fault == "retains":
		e.secret = in
	case e.calls == 1 && e.fault == "panics":
		e.secret = bytes.Clone(in[:8])
	case e.calls == 1 && e.fault != "differs":
		e.secret = bytes.Clone(in)
	case e.calls == 2 && (e.role == kx.Initiator || e.fault == "chatty"):
		return []byte{1}, e.secret, nil
	case e.calls == 2 && e.fault == "unfinished":
		return nil, nil, nil
	case e.calls >= 2:
		return nil, e.secret, nil
	}
	return []byte{1}, nil, nil
}

// Each fault must fail one check and no other, with a message that names it.
func TestEachFaultIsNamed(t *testing.T) {
	for fault, want := range map[string]string{
		"name":             "Name: .*printable ASCII",
		"no exchange":      "Agrees: .*neither an Exchange nor an error",
		"endless":          "Agrees: .*no secret after the 8192 messages",
		"silent":           "Agrees: .*initiator gave neither",
		"abrupt":           "Agrees: .*without a last message",
		"huge":             "Agrees: .*65537 bytes",
		"empty secret":     "Agrees: .*empty",
		"differs":          "Agrees: .*secrets differ",
		"chatty":           "Agrees: .*responder replied",
		"unfinished":       "Agrees: .*responder gave no secret",
		"constant":         "FreshSecrets: .*constant",
		"seed":             "FreshSecrets: .*seed alone",
		"hashed seed":      "FreshSecrets: .*seed alone",
		"seeded generator": "FreshSecrets: .*seed alone",
		"ignores error":    "RandFails: .*responder read rand, ignored",
		"hides error":      "RandFails: .*does not wrap",
		"retains":          "MessagesNotRetained: .*keeps the slice",
		"panics":           "MalformedMessages: message 0.*empty: panic",
		"shared state":     "Concurrent: runs share state",
	} {
		var failures []string
		for _, c := range checks {
			if err := c.apply(toy{fault, new([2][8]byte)}); err != nil {
				if failures = append(failures, fmt.Sprint(c.name, ": ", err)); c.essential {
					assert.ErrorIs(t, err, ErrContract, fault)
					break
				}
			}
		}
		if assert.Len(t, failures, 1, fault) {
			assert.Regexp(t, "^"+want, failures[0], fault)
		}
	}
}

// stdKEM is ML-KEM from the standard library, whose Encapsulate takes no source
// of randomness.
type stdKEM struct{ keyFromRand bool }

func (stdKEM) Name() string { return "std-mlkem" }

func (a stdKEM) Start(role kx.Role, _ [32]byte, rand io.Reader) (kx.Exchange, error) {
	if role == kx.Responder {
		return encapsulator{}, nil
	}
	if !a.keyFromRand {
		rand = crand.Reader
	}
	coins := make([]byte, mlkem.SeedSize)
	if _, err := io.ReadFull(rand, coins); err != nil {
		return nil, err
	}
	key, err := mlkem.NewDecapsulationKey768(coins)
	return decapsulator{key}, err
}

type encapsulator struct{}

func (encapsulator) Next(in []byte) (out, secret []byte, err error) {
	key, err := mlkem.NewEncapsulationKey768(in)
	if err != nil {
		return nil, nil, err
	}
	secret, out = key.Encapsulate()
	return out, secret, nil
}

type decapsulator struct{ key *mlkem.DecapsulationKey768 }

func (d decapsulator) Next(in []byte) (out, secret []byte, err error) {
	if in == nil {
		return d.key.EncapsulationKey().Bytes(), nil, nil
	}
	secret, err = d.key.Decapsulate(in)
	return nil, secret, err
}

func TestSoundAgreementsPass(t *testing.T) {
	t.Run("all from rand", func(t *testing.T) { Run(t, toy{}) })
	t.Run("half from rand", func(t *testing.T) { Run(t, stdKEM{keyFromRand: true}) })
	t.Run("none from rand", func(t *testing.T) { Run(t, stdKEM{}) })
}
