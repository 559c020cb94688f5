package kx

import (
	"fmt"
	"io"
)

// None returns the agreement named "none", with which a handshake leaves the
// agreement stage out and takes one round trip. The keys then come from the
// pre-shared key, X25519 and ML-KEM alone. Every call returns an equal value,
// so a == None() recognises it.
//
// None has no exchange and no secret. Its Start always fails with
// [ErrParameter], so that no caller takes a constant for an agreed secret.
func None() KeyAgreement { return none{} }

type none struct{}

func (none) Name() string { return "none" }

func (none) Start(Role, [32]byte, io.Reader) (Exchange, error) {
	return nil, fmt.Errorf("%w: the agreement none has no exchange to run; it only tells a handshake to leave that stage out", ErrParameter)
}
