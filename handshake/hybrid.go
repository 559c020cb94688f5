package handshake

import (
	"fmt"
	"io"
	"strings"

	"github.com/cloudflare/circl/dh/x25519"
	"github.com/cloudflare/circl/kem/mlkem/mlkem768"

	"github.com/neuralkx/neuralkx/internal/isa"
)

// A Hybrid is the ephemeral key share beside the agreement. The modes are in
// order, strongest first, and each value is its code on the wire.
type Hybrid uint8

const (
	// X25519MLKEM768 gives forward secrecy while either part stands.
	X25519MLKEM768 Hybrid = iota
	// X25519 gives forward secrecy, but not against a quantum computer.
	X25519
	// InsecureNeuralOnly has no key share. It keeps authentication, loses
	// forward secrecy and resumption, and runs only if both ends set it.
	InsecureNeuralOnly
)

var hybridNames = [...]string{"X25519MLKEM768", "X25519", "InsecureNeuralOnly"}

func (h Hybrid) valid() bool { return int(h) < len(hybridNames) }

func (h Hybrid) String() string {
	if !h.valid() {
		return fmt.Sprintf("Hybrid(%d)", uint8(h))
	}
	return hybridNames[h]
}

// MarshalText gives the name of h.
func (h Hybrid) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads a mode's name, in any letter case.
func (h *Hybrid) UnmarshalText(text []byte) error {
	for i, name := range hybridNames {
		if strings.EqualFold(string(text), name) {
			*h = Hybrid(i)
			return nil
		}
	}
	return badConfig("the hybrid mode is one of %s", strings.Join(hybridNames[:], ", "))
}

// A keyShare is one end's private half of the hybrid exchange. Shares and
// secret are laid out as in circl's X25519MLKEM768: the ML-KEM part, if the
// mode has one, and then the X25519 part.
type keyShare struct {
	mode    Hybrid
	curve   x25519.Key
	lattice *mlkem768.PrivateKey // the client's
}

// offer returns the client's share.
func (k *keyShare) offer(rand io.Reader) (share []byte, err error) {
	if k.mode == InsecureNeuralOnly {
		return nil, nil
	}
	if k.mode == X25519MLKEM768 {
		var seed [mlkem768.KeySeedSize]byte
		if err := fillRandom(rand, seed[:]); err != nil {
			return nil, err
		}
		var public *mlkem768.PublicKey
		public, k.lattice = mlkem768.NewKeyFromSeed(seed[:])
		share = make([]byte, mlkem768.PublicKeySize, mlkem768.PublicKeySize+x25519.Size)
		public.Pack(share)
		isa.ZeroUpper()
	}
	return k.appendPoint(share, rand)
}

// answer returns the server's share, and the secret.
func (k *keyShare) answer(offer []byte, rand io.Reader) (share, secret []byte, err error) {
	lattice, point, err := k.split(offer, mlkem768.PublicKeySize)
	if err != nil || k.mode == InsecureNeuralOnly {
		return nil, nil, err
	}
	if k.mode == X25519MLKEM768 {
		var public mlkem768.PublicKey
		if public.Unpack(lattice) != nil {
			return nil, nil, fmt.Errorf("%w: malformed ML-KEM key", ErrKeyShare)
		}
		var seed [mlkem768.EncapsulationSeedSize]byte
		if err := fillRandom(rand, seed[:]); err != nil {
			return nil, nil, err
		}
		share = make([]byte, mlkem768.CiphertextSize, mlkem768.CiphertextSize+x25519.Size)
		secret = make([]byte, mlkem768.SharedKeySize)
		public.EncapsulateTo(share, secret, seed[:])
		isa.ZeroUpper()
	}
	if share, err = k.appendPoint(share, rand); err != nil {
		return nil, nil, err
	}
	secret, err = k.appendShared(secret, point)
	return share, secret, err
}

// finish returns the client's secret.
func (k *keyShare) finish(answer []byte) (secret []byte, err error) {
	lattice, point, err := k.split(answer, mlkem768.CiphertextSize)
	if err != nil || k.mode == InsecureNeuralOnly {
		return nil, err
	}
	if k.mode == X25519MLKEM768 {
		secret = make([]byte, mlkem768.SharedKeySize)
		k.lattice.DecapsulateTo(secret, lattice)
		isa.ZeroUpper()
	}
	return k.appendShared(secret, point)
}

// split cuts the peer's share into the parts that the mode has.
func (k *keyShare) split(share []byte, latticeBytes int) (lattice, point []byte, err error) {
	pointBytes := x25519.Size
	if k.mode != X25519MLKEM768 {
		latticeBytes = 0
	}
	if k.mode == InsecureNeuralOnly {
		pointBytes = 0
	}
	if len(share) != latticeBytes+pointBytes {
		return nil, nil, fmt.Errorf("%w: %d bytes do not fit %v", ErrKeyShare, len(share), k.mode)
	}
	return share[:latticeBytes], share[latticeBytes:], nil
}

func (k *keyShare) appendPoint(share []byte, rand io.Reader) ([]byte, error) {
	if err := fillRandom(rand, k.curve[:]); err != nil {
		return nil, err
	}
	var public x25519.Key
	x25519.KeyGen(&public, &k.curve)
	return append(share, public[:]...), nil
}

// appendShared is the last use of the private keys, and forgets them.
func (k *keyShare) appendShared(secret, point []byte) ([]byte, error) {
	var shared x25519.Key
	ok := x25519.Shared(&shared, &k.curve, (*x25519.Key)(point))
	*k = keyShare{mode: k.mode}
	if !ok {
		return nil, fmt.Errorf("%w: X25519 point of low order", ErrKeyShare)
	}
	return append(secret, shared[:]...), nil
}

func fillRandom(rand io.Reader, b []byte) error {
	if _, err := io.ReadFull(rand, b); err != nil {
		return fmt.Errorf("neuralkx: reading randomness: %w", err)
	}
	return nil
}
