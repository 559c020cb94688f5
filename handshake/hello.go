package handshake

import (
	"golang.org/x/crypto/cryptobyte"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kdf"
)

const (
	version     = 1
	randomBytes = 32

	// maxHelloBytes bounds the body of every frame that is not a record.
	maxHelloBytes = 8 << 10

	// fieldTicket is the one optional field of this version. Present, it asks
	// for a ticket; not empty, it also presents one.
	fieldTicket = 1
)

// A clientHello is the body of the first frame, less its binder.
type clientHello struct {
	version     uint16
	random      [randomBytes]byte
	keyID       authseed.KeyID
	nameTag     kdf.Tag
	ciphers     []Cipher
	agreements  []string
	hybrid      Hybrid
	share       []byte
	wantsTicket bool
	ticket      []byte
}

// frame leaves the binder, its last kdf.Size bytes, for the caller to fill.
func (h *clientHello) frame() []byte {
	return buildFrame(record.ClientHello, len(h.share), func(b *cryptobyte.Builder) {
		b.AddUint16(h.version)
		b.AddBytes(h.random[:])
		b.AddBytes(h.keyID[:])
		b.AddBytes(h.nameTag[:])
		b.AddUint8(uint8(len(h.ciphers)))
		for _, c := range h.ciphers {
			b.AddUint8(uint8(c))
		}
		b.AddUint8(uint8(len(h.agreements)))
		for _, name := range h.agreements {
			b.AddUint8(uint8(len(name)))
			b.AddBytes([]byte(name))
		}
		b.AddUint8(uint8(h.hybrid))
		addVector(b, h.share)
		if h.wantsTicket {
			b.AddUint16(fieldTicket)
			addVector(b, h.ticket)
		}
		b.AddBytes(make([]byte, kdf.Size))
	})
}

// readHead reads what finds the key, which is all that an unauthenticated peer
// can make us parse.
func (h *clientHello) readHead(s *cryptobyte.String) bool {
	return s.CopyBytes(h.random[:]) && s.CopyBytes(h.keyID[:])
}

// readRest reads from there up to the binder.
func (h *clientHello) readRest(s cryptobyte.String) bool {
	var ciphers cryptobyte.String
	var names uint8
	if !s.CopyBytes(h.nameTag[:]) || !s.ReadUint8LengthPrefixed(&ciphers) || !s.ReadUint8(&names) {
		return false
	}
	for _, c := range ciphers {
		h.ciphers = append(h.ciphers, Cipher(c))
	}
	for range names {
		var name cryptobyte.String
		if !s.ReadUint8LengthPrefixed(&name) {
			return false
		}
		h.agreements = append(h.agreements, string(name))
	}
	if !s.ReadUint8((*uint8)(&h.hybrid)) || !readVector(&s, &h.share) {
		return false
	}
	for last := -1; !s.Empty(); {
		var field uint16
		var value []byte
		if !s.ReadUint16(&field) || int(field) <= last || !readVector(&s, &value) {
			return false
		}
		last = int(field)
		if field == fieldTicket {
			h.wantsTicket, h.ticket = true, value
		}
	}
	return true
}

// A serverHello is the body of the server's first frame.
type serverHello struct {
	random  [randomBytes]byte
	cipher  Cipher
	resumed bool
	share   []byte
}

func (h *serverHello) frame() []byte {
	return buildFrame(record.ServerHello, len(h.share), func(b *cryptobyte.Builder) {
		b.AddBytes(h.random[:])
		b.AddUint8(uint8(h.cipher))
		if h.resumed {
			b.AddUint8(1)
		} else {
			b.AddUint8(0)
		}
		addVector(b, h.share)
	})
}

func (h *serverHello) read(s cryptobyte.String) bool {
	var resumed uint8
	ok := s.CopyBytes(h.random[:]) && s.ReadUint8((*uint8)(&h.cipher)) &&
		s.ReadUint8(&resumed) && resumed <= 1 && readVector(&s, &h.share) && s.Empty()
	h.resumed = resumed == 1
	return ok
}

// buildFrame leaves room for a default flight around a share of that size.
func buildFrame(t record.Type, shareBytes int, body cryptobyte.BuilderContinuation) []byte {
	b := cryptobyte.NewBuilder(make([]byte, 0, shareBytes+320))
	b.AddUint8(uint8(t))
	b.AddUint24LengthPrefixed(body)
	return b.BytesOrPanic() // Config.Check has bounded every length
}

func addVector(b *cryptobyte.Builder, v []byte) {
	b.AddUint16(uint16(len(v)))
	b.AddBytes(v)
}

func readVector(s *cryptobyte.String, v *[]byte) bool {
	return s.ReadUint16LengthPrefixed((*cryptobyte.String)(v))
}
