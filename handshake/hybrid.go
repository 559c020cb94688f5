package handshake

import (
	"fmt"
	"strings"

	"github.com/neuralkx/neuralkx/kx"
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
	// forward secrecy, resumption and renewal, and runs only if both ends set it.
	InsecureNeuralOnly
)

var hybridNames = [...]string{"X25519MLKEM768", "X25519", "InsecureNeuralOnly"}

func (h Hybrid) valid() bool { return int(h) < len(hybridNames) }

// allows reports whether a may run beside h. Without a share or an agreement,
// the keys would come from the pre-shared key alone.
func (h Hybrid) allows(a kx.KeyAgreement) bool {
	return h != InsecureNeuralOnly || a.Name() != noAgreement
}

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
