package kx

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cloudflare/circl/kem"
	"github.com/cloudflare/circl/kem/schemes"

	"github.com/neuralkx/neuralkx/internal/isa"
)

// FromKEM makes an agreement of two messages from a key encapsulation
// mechanism: the initiator's fresh public key, and the responder's ciphertext.
// Its name is "kem:" and the scheme's name. It has no use for the seed.
func FromKEM(s kem.Scheme) KeyAgreement { return kemAgreement{s} }

// parseKEM finds one of circl's schemes by its name, in any letter case.
func parseKEM(name string) (KeyAgreement, error) {
	if s := schemes.ByName(name); s != nil {
		return FromKEM(s), nil
	}
	var known []string
	for _, s := range schemes.All() {
		known = append(known, s.Name())
	}
	return nil, fmt.Errorf("%w: unknown KEM %q; use kem: and one of %s", ErrParameter, name, strings.Join(known, ", "))
}

type kemAgreement struct{ scheme kem.Scheme }

func (a kemAgreement) Name() string {
	if a.scheme == nil {
		// circl's ByName gives nil for a misspelt name. An empty name makes
		// CheckName, and so the handshake, refuse the agreement with an error.
		return ""
	}
	return "kem:" + a.scheme.Name()
}

func (a kemAgreement) Limits() Limits {
	return Limits{Messages: 2, MessageBytes: max(a.scheme.PublicKeySize(), a.scheme.CiphertextSize())}
}

func (a kemAgreement) Start(role Role, _ [32]byte, rand io.Reader) (Exchange, error) {
	if err := role.check(); err != nil {
		return nil, err
	}
	e := &kemExchange{scheme: a.scheme}
	e.step, e.coins = e.generate, make([]byte, a.scheme.SeedSize())
	if role == Responder {
		e.step, e.coins = e.encapsulate, make([]byte, a.scheme.EncapsulationSeedSize())
	}
	if _, err := io.ReadFull(rand, e.coins); err != nil {
		return nil, fmt.Errorf("kx: reading rand: %w", err)
	}
	return e, nil
}

type kemExchange struct {
	scheme  kem.Scheme
	coins   []byte
	private kem.PrivateKey
	step    func(in []byte) (out, secret []byte, err error) // nil once over
}

func (e *kemExchange) Next(in []byte) (out, secret []byte, err error) {
	step := e.step
	if step == nil {
		return nil, nil, errOver
	}
	e.step = nil
	defer isa.ZeroUpper()
	if out, secret, err = step(in); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrMessage, err)
	}
	return out, secret, nil
}

func (e *kemExchange) generate(in []byte) (out, secret []byte, err error) {
	if len(in) != 0 {
		return nil, nil, errors.New("the initiator speaks first")
	}
	public, private := e.scheme.DeriveKeyPair(e.coins)
	if out, err = public.MarshalBinary(); err == nil {
		e.private, e.step = private, e.decapsulate
	}
	return out, nil, err
}

// encapsulate checks the size itself, as does decapsulate: some schemes panic
// on a wrong one, and some ignore a surplus.
func (e *kemExchange) encapsulate(in []byte) (out, secret []byte, err error) {
	if len(in) != e.scheme.PublicKeySize() {
		return nil, nil, kem.ErrPubKeySize
	}
	public, err := e.scheme.UnmarshalBinaryPublicKey(in)
	if err != nil {
		return nil, nil, err
	}
	return e.scheme.EncapsulateDeterministically(public, e.coins)
}

func (e *kemExchange) decapsulate(in []byte) (out, secret []byte, err error) {
	if len(in) != e.scheme.CiphertextSize() {
		return nil, nil, kem.ErrCiphertextSize
	}
	secret, err = e.scheme.Decapsulate(e.private, in)
	return nil, secret, err
}
