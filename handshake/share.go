package handshake

import (
	"fmt"
	"io"
	"slices"

	"github.com/cloudflare/circl/dh/x25519"
	"github.com/cloudflare/circl/kem/mlkem/mlkem768"

	"github.com/neuralkx/neuralkx/internal/isa"
)

// A keyShare is one end's half of a hybrid exchange, in a handshake or a renewal.
// Shares and secret are laid out as in circl's X25519MLKEM768: the ML-KEM part,
// if the mode has one, and then the X25519 part.
//
// A client calls generate, appendOffer and finish; a server, appendAnswer and
// secret.
type keyShare struct {
	mode Hybrid

	// Randomness is read into these, since a local variable would go to the heap
	// and stay there unerased.
	seed  [mlkem768.KeySeedSize]byte
	curve x25519.Key

	point, peerPoint x25519.Key
	public           *mlkem768.PublicKey  // the client's
	private          *mlkem768.PrivateKey // the client's
	shared           [mlkem768.SharedKeySize + x25519.Size]byte
}

// generate makes the client's private keys.
func (k *keyShare) generate(rand io.Reader) error {
	if k.mode == X25519MLKEM768 {
		if err := fillRandom(rand, k.seed[:]); err != nil {
			return err
		}
		k.public, k.private = mlkem768.NewKeyFromSeed(k.seed[:])
		isa.ZeroUpper()
	}
	return k.generatePoint(rand)
}

func (k *keyShare) generatePoint(rand io.Reader) error {
	if k.mode == InsecureNeuralOnly {
		return nil
	}
	if err := fillRandom(rand, k.curve[:]); err != nil {
		return err
	}
	x25519.KeyGen(&k.point, &k.curve)
	return nil
}

// appendOffer appends the client's share.
func (k *keyShare) appendOffer(dst []byte) []byte {
	if k.mode == X25519MLKEM768 {
		var packed []byte
		dst, packed = extend(dst, mlkem768.PublicKeySize)
		k.public.Pack(packed)
		isa.ZeroUpper()
	}
	return append(dst, k.point[:k.pointBytes()]...)
}

// appendAnswer appends the server's share, given the client's.
func (k *keyShare) appendAnswer(dst, offer []byte, rand io.Reader) ([]byte, error) {
	lattice, err := k.split(offer, mlkem768.PublicKeySize)
	if err != nil {
		return nil, err
	}
	if k.mode == X25519MLKEM768 {
		var public mlkem768.PublicKey
		if public.Unpack(lattice) != nil {
			return nil, fmt.Errorf("%w: malformed ML-KEM key", ErrKeyShare)
		}
		seed := k.seed[:mlkem768.EncapsulationSeedSize]
		if err := fillRandom(rand, seed); err != nil {
			return nil, err
		}
		var ciphertext []byte
		dst, ciphertext = extend(dst, mlkem768.CiphertextSize)
		public.EncapsulateTo(ciphertext, k.shared[:mlkem768.SharedKeySize], seed)
		isa.ZeroUpper()
	}
	if err := k.generatePoint(rand); err != nil {
		return nil, err
	}
	return append(dst, k.point[:k.pointBytes()]...), nil
}

// finish returns the client's secret, given the server's share.
func (k *keyShare) finish(answer []byte) ([]byte, error) {
	lattice, err := k.split(answer, mlkem768.CiphertextSize)
	if err != nil {
		return nil, err
	}
	if k.mode == X25519MLKEM768 {
		k.private.DecapsulateTo(k.shared[:mlkem768.SharedKeySize], lattice)
		isa.ZeroUpper()
	}
	return k.secret()
}

// secret adds the X25519 part to the secret, and returns the whole. It is valid
// until erase.
func (k *keyShare) secret() ([]byte, error) {
	if k.mode == InsecureNeuralOnly {
		return nil, nil
	}
	curvePart := k.shared[mlkem768.SharedKeySize:]
	if !x25519.Shared((*x25519.Key)(curvePart), &k.curve, &k.peerPoint) {
		return nil, fmt.Errorf("%w: X25519 point of low order", ErrKeyShare)
	}
	if k.mode == X25519 {
		return curvePart, nil
	}
	return k.shared[:], nil
}

// erase forgets the private keys and the secret.
func (k *keyShare) erase() { *k = keyShare{mode: k.mode} }

// split keeps the peer's point, and returns the ML-KEM part of its share.
func (k *keyShare) split(share []byte, latticeBytes int) (lattice []byte, err error) {
	if k.mode != X25519MLKEM768 {
		latticeBytes = 0
	}
	if len(share) != latticeBytes+k.pointBytes() {
		return nil, fmt.Errorf("%w: %d bytes do not fit %v", ErrKeyShare, len(share), k.mode)
	}
	copy(k.peerPoint[:], share[latticeBytes:])
	return share[:latticeBytes], nil
}

func (k *keyShare) pointBytes() int {
	if k.mode == InsecureNeuralOnly {
		return 0
	}
	return x25519.Size
}

// extend lengthens b by n bytes, and returns those too.
func extend(b []byte, n int) (whole, added []byte) {
	whole = slices.Grow(b, n)[:len(b)+n]
	return whole, whole[len(b):]
}

func fillRandom(rand io.Reader, b []byte) error {
	if _, err := io.ReadFull(rand, b); err != nil {
		return fmt.Errorf("neuralkx: reading randomness: %w", err)
	}
	return nil
}
