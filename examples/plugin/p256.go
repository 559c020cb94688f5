package main

import (
	"crypto/ecdh"
	"io"

	"github.com/neuralkx/neuralkx/kx"
)

// p256 is a kx.KeyAgreement of two messages: each side's public key.
type p256 struct{}

func (p256) Name() string { return "example-p256" }

// Limits is optional. The handshake holds both sides to it.
func (p256) Limits() kx.Limits { return kx.Limits{Messages: 2, MessageBytes: 65} }

// Start draws the key itself, because ecdh's GenerateKey ignores its rand.
func (p256) Start(role kx.Role, _ [32]byte, rand io.Reader) (kx.Exchange, error) {
	for {
		var scalar [32]byte
		if _, err := io.ReadFull(rand, scalar[:]); err != nil {
			return nil, err
		}
		if key, err := ecdh.P256().NewPrivateKey(scalar[:]); err == nil {
			return &exchange{role: role, key: key}, nil
		}
	}
}

type exchange struct {
	role kx.Role
	key  *ecdh.PrivateKey
	sent bool
}

// Next returns the responder's secret with its message, and then the
// initiator's with none.
func (e *exchange) Next(in []byte) (out, secret []byte, err error) {
	if !e.sent {
		out, e.sent = e.key.PublicKey().Bytes(), true
		if e.role == kx.Initiator {
			return out, nil, nil
		}
	}
	peer, err := ecdh.P256().NewPublicKey(in)
	if err != nil {
		return nil, nil, err
	}
	secret, err = e.key.ECDH(peer)
	return out, secret, err
}
