// Package kx defines [KeyAgreement], the plug-in that a handshake runs inside
// its encryption, and provides two neural ones: the permutation parity machine
// ([PPM]) and the vector-valued tree parity machine ([VVTPM]). [FromKEM] makes
// an agreement of a KEM, [None] asks for none, and [Parse] finds any of them by name.
//
// An eavesdropper who knows the inputs breaks PPM and the default VVTPM, and no
// parameters are known to be safe. Never use their secret alone. Package conn
// mixes it into keys whose security rests on a pre-shared key, X25519 and ML-KEM.
package kx

import (
	"errors"
	"fmt"
	"io"
)

// A Role is one side of an agreement.
type Role int

const (
	Initiator Role = iota // sends the first message
	Responder
)

func (r Role) check() error {
	if r != Initiator && r != Responder {
		return fmt.Errorf("%w: role %d is neither Initiator nor Responder", ErrParameter, r)
	}
	return nil
}

// A KeyAgreement is a protocol by which two parties reach one secret. It must
// be safe for concurrent use. Package kxtest checks an implementation.
type KeyAgreement interface {
	// Name is canonical, with every parameter; both sides must have the same.
	// See [CheckName] for its form.
	Name() string

	// Start begins one run. Both sides get the same seed, from which common
	// inputs are to be drawn. The secret must also depend on private randomness,
	// which comes from rand or from the agreement's own secure source.
	Start(role Role, seed [32]byte, rand io.Reader) (Exchange, error)
}

// An Exchange is one side of one run of a [KeyAgreement].
type Exchange interface {
	// Next takes the peer's message (nil on the initiator's first call; never
	// retained) and gives the reply, valid until the next call. The sides
	// alternate. The first to finish returns the secret and a last message;
	// the other then returns the same secret and no message. Every other call
	// returns either an error or a message that is not empty.
	Next(in []byte) (out, secret []byte, err error)
}

// Every error of this package matches one of these with [errors.Is], except that
// a failure to read rand matches the reader's own error.
var (
	// ErrParameter reports a name or a parameter outside its limits.
	ErrParameter = errors.New("kx: invalid parameter")
	// ErrMessage reports a message that is malformed or out of turn.
	ErrMessage = errors.New("kx: invalid message")
	// ErrNoSync reports a run that used up its messages without a secret.
	ErrNoSync = errors.New("kx: no agreement within the limit on messages")
)

var errOver = fmt.Errorf("%w: the exchange is over", ErrMessage)
