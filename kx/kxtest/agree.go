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
	return run(a, seed, rand, nil)
}

// run passes each message, numbered from 0, through relay, if there is one.
func run(a kx.KeyAgreement, seed [32]byte, rand io.Reader, relay func(i int, msg []byte) []byte) (Result, error) {
	var sides [2]kx.Exchange
	for i, role := range []kx.Role{kx.Initiator, kx.Responder} {
		var err error
		if sides[i], err = a.Start(role, seed, rand); err != nil {
			return Result{}, err
		}
	}
	limits := kx.LimitsOf(a)
	var (
		r  Result
		in []byte
	)
	for {
		out, secret, err := sides[r.Messages%2].Next(in)
		if err != nil {
			return Result{}, err
		}
		switch {
		case r.Secret != nil && len(out) != 0:
			return broken("a reply to the last message")
		case r.Secret != nil && !bytes.Equal(secret, r.Secret):
			return broken("the secrets differ")
		case r.Secret != nil:
			return r, nil
		case len(out) == 0:
			return broken("no message, although the peer has not finished")
		case secret != nil && len(secret) == 0:
			return broken("an empty secret")
		case len(out) > limits.MessageBytes:
			return broken("a message of %d bytes, over the limit of %d", len(out), limits.MessageBytes)
		case r.Messages == limits.Messages:
			return broken("more than %d messages", limits.Messages)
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
