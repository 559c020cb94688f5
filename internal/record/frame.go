// Package record frames and protects everything that a channel sends, during
// the handshake and after it.
package record

// A Type is the first byte of a frame. None is ASCII or begins a TLS record,
// so a peer that speaks something else is known by its first header.
type Type byte

const (
	ClientHello Type = 0xb1 + iota
	ServerHello
	Rejection // of a hello that could not be authenticated
	Refusal   // of one that could
	Handshake // this and the following are records: sealed frames
	Data
	End
)

const (
	HeaderBytes = 4  // the type, and the body's length in 24 bits
	TagBytes    = 16 // of either cipher
	Overhead    = HeaderBytes + TagBytes

	// MaxData is the most plaintext in one Data record.
	MaxData = 1 << 16
)

// AppendHeader appends the header of a frame whose body has n bytes.
func AppendHeader(dst []byte, t Type, n int) []byte {
	return append(dst, byte(t), byte(n>>16), byte(n>>8), byte(n))
}

// ParseHeader returns a frame's type and the length of its body.
func ParseHeader(b []byte) (t Type, n int) {
	return Type(b[0]), int(b[1])<<16 | int(b[2])<<8 | int(b[3])
}
