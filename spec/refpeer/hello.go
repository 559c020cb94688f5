package refpeer

// FieldTicket is the type of the one hello field that version 1 has.
const FieldTicket = 1

// A ClientHello lacks only its binder.
type ClientHello struct {
	Version                int
	Random, KeyID, NameTag []byte
	Ciphers                []byte
	Agreements             []string
	Hybrid                 byte
	Share                  []byte
	Fields                 []Field
}

// A Field extends a ClientHello.
type Field struct {
	Type  int
	Value []byte
}

func (h *ClientHello) encode() []byte {
	b := join(u16(h.Version), h.Random, h.KeyID, h.NameTag, vec8(h.Ciphers), u8(byte(len(h.Agreements))))
	for _, name := range h.Agreements {
		b = join(b, vec8([]byte(name)))
	}
	b = join(b, u8(h.Hybrid), vec16(h.Share))
	for _, f := range h.Fields {
		b = join(b, u16(f.Type), vec16(f.Value))
	}
	return b
}

// parseClientHello fills in as much as it can, even where it reports failure.
func parseClientHello(b []byte) (h ClientHello, ok bool) {
	p := parser{rest: b}
	h.Version = int(p.uint(2))
	h.Random, h.KeyID, h.NameTag = p.bytes(32), p.bytes(16), p.bytes(32)
	h.Ciphers = p.vec(1)
	for range p.u8() {
		h.Agreements = append(h.Agreements, string(p.vec(1)))
	}
	h.Hybrid, h.Share = p.u8(), p.vec(2)
	for last := -1; len(p.rest) > 0; {
		f := Field{int(p.uint(2)), p.vec(2)}
		if f.Type <= last {
			return h, false
		}
		h.Fields, last = append(h.Fields, f), f.Type
	}
	return h, p.done()
}

func (h *ClientHello) ticket() (ticket []byte, asked bool) {
	for _, f := range h.Fields {
		if f.Type == FieldTicket {
			return f.Value, true
		}
	}
	return nil, false
}

func (k Key) nameTag(random []byte, serverName string) []byte {
	return expand(k.early(), "server name", join(random, []byte(serverName)), 32)
}

// bind makes the ClientHello frame whose body is unbound and then the binder.
func (k Key) bind(unbound []byte) []byte {
	frame := join(u8(FrameClientHello), u24(len(unbound)+32), unbound)
	return join(frame, expand(k.early(), "binder", hash(frame), 32))
}

func (k Key) refusalDirection(clientHello, random []byte) *direction {
	return &direction{cipher: ChaCha20Poly1305, secret: expand(k.early(), "refusal", hash(clientHello, random), 32)}
}

// A ServerHello answers a ClientHello.
type ServerHello struct {
	Random          []byte
	Cipher, Resumed byte
	Share           []byte
}

func (h *ServerHello) encode() []byte {
	return join(h.Random, u8(h.Cipher), u8(h.Resumed), vec16(h.Share))
}

func parseServerHello(b []byte) (h ServerHello, ok bool) {
	p := parser{rest: b}
	h = ServerHello{p.bytes(32), p.u8(), p.u8(), p.vec(2)}
	return h, p.done() && h.Resumed <= 1
}
