package kx

import (
	"fmt"
	"strings"
)

// Limits bound one run of an agreement. An agreement states its own with a
// method
//
//	Limits() kx.Limits
type Limits struct {
	Messages     int // of both sides together
	MessageBytes int // in one message
}

const (
	// DefaultMessages and DefaultMessageBytes bind an agreement that states no
	// limit of its own.
	DefaultMessages     = 1 << 13
	DefaultMessageBytes = 1 << 16

	// MaxMessages and MaxMessageBytes bind every agreement.
	MaxMessages     = 1 << 24
	MaxMessageBytes = 1 << 20

	maxNameBytes = 255
)

// LimitsOf returns the limits that bind a: those that it states, up to the
// maxima, and the defaults for the rest.
func LimitsOf(a KeyAgreement) Limits {
	var l Limits
	if a, ok := a.(interface{ Limits() Limits }); ok {
		l = a.Limits()
	}
	if l.Messages <= 0 {
		l.Messages = DefaultMessages
	}
	if l.MessageBytes <= 0 {
		l.MessageBytes = DefaultMessageBytes
	}
	return Limits{min(l.Messages, MaxMessages), min(l.MessageBytes, MaxMessageBytes)}
}

// CheckName reports whether name can be negotiated: it must be 1 to 255
// characters of printable ASCII.
func CheckName(name string) error {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unprintable) {
		return fmt.Errorf("%w: a name must be 1 to %d characters of printable ASCII", ErrParameter, maxNameBytes)
	}
	return nil
}
