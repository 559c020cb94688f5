package record

import (
	"crypto/aes"
	"crypto/cipher"
	"fmt"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/neuralkx/neuralkx/kdf"
)

// A Cipher is an AEAD for records. Its value is its code on the wire.
type Cipher uint8

const (
	AES256GCM Cipher = 1 + iota
	ChaCha20Poly1305
)

// Valid reports whether this version has c.
func (c Cipher) Valid() bool { return c == AES256GCM || c == ChaCha20Poly1305 }

func (c Cipher) String() string {
	switch c {
	case AES256GCM:
		return "AES-256-GCM"
	case ChaCha20Poly1305:
		return "ChaCha20-Poly1305"
	}
	return fmt.Sprintf("Cipher(%d)", uint8(c))
}

// DefaultCiphers leaves out AES where it would run in software, slowly and not
// in constant time.
func DefaultCiphers() []Cipher {
	if hasAESGCM {
		return []Cipher{AES256GCM, ChaCha20Poly1305}
	}
	return []Cipher{ChaCha20Poly1305}
}

// arm64HasAESGCM reports whether crypto/aes uses the instructions of an arm64
// processor. Go looks for them on fewer systems than x/sys/cpu does, and on the
// others, Windows among them, runs AES in software.
func arm64HasAESGCM(goos string, inProcessor bool) bool {
	switch goos {
	case "darwin":
		return true
	case "linux", "android", "freebsd", "openbsd":
		return inProcessor
	}
	return false
}

func (c Cipher) aead(key kdf.Secret) cipher.AEAD {
	if c == ChaCha20Poly1305 {
		return must(chacha20poly1305.New(key[:]))
	}
	return must(cipher.NewGCM(must(aes.NewCipher(key[:]))))
}

// must is for constructors that fail only on a key of the wrong size.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
