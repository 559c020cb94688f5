// Package kxtest checks that a [kx.KeyAgreement] keeps the contract on which a
// handshake relies. It says nothing about how secret the secret is.
package kxtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/neuralkx/neuralkx/kx"
)

// ErrContract reports an agreement that broke the rules of [kx.Exchange] or
// its own [kx.Limits].
var ErrContract = errors.New("kxtest: contract broken")

// A Result describes one successful run.
type Result struct {
	Secret   []byte
	Messages int // of both sides together
	Bytes    int // in those messages
}

// Agree runs both sides of a, the initiator first, and checks that they keep
// the contract and reach the same secret.
func Agree(a kx.KeyAgreement, seed [32]byte, rand io.Reader) (Result, error) {
	return run(a, seed, [2]io.Reader{rand, rand}, nil)
}

// sideNames is indexed by [kx.Role].
var sideNames = [2]string{kx.Initiator: "initiator", kx.Responder: "responder"}

// A relay is given each message, numbered from 0, and returns what the peer
// receives in its place.
type relay func(i int, message []byte) []byte

// run is Agree with a source of randomness for each role, and an optional relay.
func run(a kx.KeyAgreement, seed [32]byte, rands [2]io.Reader, relay relay) (Result, error) {
	var sides [2]kx.Exchange
	for i := range sides {
		var err error
		if sides[i], err = a.Start(kx.Role(i), seed, rands[i]); err != nil {
			return Result{}, fmt.Errorf("the %s failed to start: %w", sideNames[i], err)
		}
		if sides[i] == nil {
			return broken("the %s's Start returned neither an Exchange nor an error", sideNames[i])
		}
	}
	limits := kx.LimitsOf(a)
	var (
		r  Result
		in []byte
	)
	for {
		side := sideNames[r.Messages%2]
		out, secret, err := sides[r.Messages%2].Next(in)
		switch peerDone := r.Secret != nil; {
		case err != nil:
			return Result{}, fmt.Errorf("the %s failed after %d messages: %w", side, r.Messages, err)
		case peerDone && len(out) != 0:
			return broken("the %s replied to the last message of a peer that had finished", side)
		case peerDone && secret == nil:
			return broken("the %s gave no secret for the last message of a peer that had finished", side)
		case peerDone && !bytes.Equal(secret, r.Secret):
			return broken("the two sides' secrets differ")
		case peerDone:
			return r, nil
		case len(out) == 0 && secret != nil:
			return broken("the %s finished first, but without a last message for its peer", side)
		case len(out) == 0:
			return broken("the %s gave neither a message nor a secret", side)
		case secret != nil && len(secret) == 0:
			return broken("the %s gave a secret that is empty but not nil", side)
		case len(out) > limits.MessageBytes:
			return broken("the %s sent a message of %d bytes, and kx.LimitsOf allows %d", side, len(out), limits.MessageBytes)
		case r.Messages == limits.Messages:
			return broken("no secret after the %d messages that kx.LimitsOf allows", limits.Messages)
		}
		r.Secret = bytes.Clone(secret)
		r.Bytes += len(out)
		in = out
		if relay != nil {
			in = relay(r.Messages, out)
		}
		r.Messages++
	}
}

func broken(format string, args ...any) (Result, error) {
	return Result{}, fmt.Errorf("%w: %s", ErrContract, fmt.Sprintf(format, args...))
}
