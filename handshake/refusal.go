package handshake

import (
	"errors"
	"fmt"

	"github.com/neuralkx/neuralkx/internal/record"
)

// The body of a Rejection, which anyone could have sent.
const (
	rejectKey     = 1 // unknown or wrong: the two look alike
	rejectVersion = 2
)

// reject answers a hello that cannot be authenticated, and returns err.
func (m *Machine) reject(code byte, err error) error {
	m.flight = append(record.AppendHeader(m.flight, record.Rejection, 1), code)
	return err
}

func readRejection(body []byte) error {
	switch {
	case len(body) == 1 && body[0] == rejectKey:
		return fmt.Errorf("%w: the server does not accept the key", ErrAuthentication)
	case len(body) == 1 && body[0] == rejectVersion:
		return fmt.Errorf("%w: the server does not speak version %d", ErrVersion, version)
	}
	return malformed("rejection")
}

// refusals are the reasons to refuse a holder of the key, by their wire code.
var refusals = [...]error{ErrProtocol, ErrServerName, ErrHybrid, ErrNoCipher, ErrNoAgreement, ErrKeyShare}

// maxDetailBytes bounds the text that a refusal carries and an error quotes.
const maxDetailBytes = 1024

// refuse tells a client with a valid binder what differed, and returns err. The
// detail says what the server would have accepted.
func (m *Machine) refuse(err error, detail string) error {
	for code, class := range refusals {
		if !errors.Is(err, class) {
			continue
		}
		random := make([]byte, randomBytes)
		if err := fillRandom(m.env.Rand, random); err != nil {
			return err
		}
		reason := append([]byte{byte(code)}, clip(detail)...)
		m.flight = record.AppendHeader(m.flight, record.Refusal, randomBytes+record.Overhead+len(reason))
		m.flight = m.refusalKey(random).Seal(append(m.flight, random...), record.Refusal, reason)
		break
	}
	return err
}

func (m *Machine) readRefusal(body []byte) error {
	if len(body) <= randomBytes+record.Overhead {
		return malformed("refusal")
	}
	reason, ok := m.refusalKey(body[:randomBytes]).Open(nil, body[randomBytes:])
	switch {
	case !ok:
		return forged("the server's refusal")
	case int(reason[0]) >= len(refusals):
		return fmt.Errorf("%w: refused for the unknown reason %d", ErrProtocol, reason[0])
	case len(reason) == 1:
		return fmt.Errorf("%w: refused by the server", refusals[reason[0]])
	}
	return fmt.Errorf("%w: the server accepts %q", refusals[reason[0]], clip(string(reason[1:])))
}

// refusalKey is fresh even when the hello is a replay. Its cipher is fixed,
// since none has been agreed.
func (m *Machine) refusalKey(random []byte) *record.Key {
	m.transcript.Add(random)
	return record.NewKey(ChaCha20Poly1305, m.early.Refusal(m.transcript.Sum()))
}

func clip(s string) string { return s[:min(len(s), maxDetailBytes)] }
