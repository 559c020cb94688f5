package record

import (
	"crypto/cipher"
	"encoding/binary"

	"github.com/neuralkx/neuralkx/kdf"
)

// RecordsPerKey holds one key to 4 GiB, a ninetieth of what RFC 8446 allows
// AES-GCM.
const RecordsPerKey = 1 << 16

// A Key protects the records of one direction, in order.
type Key struct {
	aead   cipher.AEAD
	next   kdf.Secret // gives the keys after this one
	used   uint32     // records under aead
	nonce  [12]byte   // kept here, so that it does not escape at each record
	cipher Cipher
}

// NewKey starts a direction at its first record.
func NewKey(c Cipher, secret kdf.Secret) Key {
	return Key{cipher: c, next: secret, used: RecordsPerKey}
}

// advance spends a nonce, and takes the next key when this one is used up.
func (k *Key) advance() []byte {
	if k.used == RecordsPerKey {
		k.aead, k.used = k.cipher.aead(k.next.Ratchet()), 0
	}
	binary.BigEndian.PutUint32(k.nonce[8:], k.used)
	k.used++
	return k.nonce[:]
}

// Seal appends the next record to dst. The plaintext must lie outside dst, or
// exactly where its ciphertext will.
func (k *Key) Seal(dst []byte, t Type, plaintext []byte) []byte {
	nonce := k.advance()
	dst = AppendHeader(dst, t, len(plaintext)+TagBytes)
	return k.aead.Seal(dst, nonce, plaintext, dst[len(dst)-HeaderBytes:])
}

// Open appends the plaintext of the next record, header included in frame, to
// dst. To open in place, pass frame[HeaderBytes:HeaderBytes]. After a failure
// the key must not be used again.
func (k *Key) Open(dst, frame []byte) (plaintext []byte, ok bool) {
	nonce := k.advance()
	plaintext, err := k.aead.Open(dst, nonce, frame[HeaderBytes:], frame[:HeaderBytes])
	return plaintext, err == nil
}
