package record

import "encoding/binary"

// A Kind is the first byte of a Control record's plaintext. Fields follow it.
type Kind byte

const (
	Receipt Kind = 1 + iota // the sender has closed; its value counts the bytes that it read
	Cut                     // in place of End, for a stream that is not whole
	Heartbeat
	Offer  // begins a renewal; its value is the client's share
	Answer // its value is the server's share
	Switch // ends a renewal
)

const (
	// MaxControl is the most plaintext in one Control record.
	MaxControl = 4096

	// fieldValue is the one field that any kind of this version has.
	fieldValue = 1

	fieldHeaderBytes = 4
)

// AppendControl appends the plaintext of a Control record. A nil value is left out.
func AppendControl(dst []byte, k Kind, value []byte) []byte {
	if dst = append(dst, byte(k)); value == nil {
		return dst
	}
	return AppendField(dst, fieldValue, value)
}

// ParseControl returns the kind and value of a Control record. A kind that this
// version does not know always parses, since it is skipped whole.
func ParseControl(plaintext []byte) (k Kind, value []byte, ok bool) {
	if len(plaintext) == 0 {
		return 0, nil, false
	}
	if k = Kind(plaintext[0]); k < Receipt || k > Switch {
		return k, nil, true
	}
	ok = ParseFields(plaintext[1:], func(field uint16, v []byte) bool {
		if field == fieldValue {
			value = v
		}
		return true
	})
	return k, value, ok
}

// AppendField appends one field of a hello or of a Control record.
func AppendField(dst []byte, field uint16, value []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, field)
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(value))), value...)
}

// ParseFields gives each field in b to read. It reports whether all were whole,
// in increasing order, and accepted by read.
func ParseFields(b []byte, read func(field uint16, value []byte) bool) bool {
	for last := -1; len(b) >= fieldHeaderBytes; {
		field, end := binary.BigEndian.Uint16(b), fieldHeaderBytes+int(binary.BigEndian.Uint16(b[2:]))
		if int(field) <= last || end > len(b) || !read(field, b[fieldHeaderBytes:end:end]) {
			return false
		}
		last, b = int(field), b[end:]
	}
	return len(b) == 0
}
