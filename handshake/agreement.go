package handshake

import (
	"errors"
	"fmt"

	"github.com/neuralkx/neuralkx/kx"
)

// The body of an alert.
const (
	alertFailed = 1
	alertNoSync = 2
)

// An agreement runs a plug-in, and holds it and the peer to its limits.
type agreement struct {
	exchange kx.Exchange // nil unless running
	limits   kx.Limits
	messages int // of both sides
}

func (m *Machine) startAgreement(a kx.KeyAgreement, role kx.Role) error {
	exchange, err := a.Start(role, m.keys.Seed, m.env.Rand)
	if err == nil && exchange == nil {
		err = errors.New("it did not start")
	}
	if err != nil {
		return m.alert(err)
	}
	m.agreement = agreement{exchange: exchange, limits: kx.LimitsOf(a)}
	m.maxMessageBytes = m.agreement.limits.MessageBytes
	return nil
}

// agree gives the agreement the peer's message, nil to open it, and sends its
// reply. Once the secret stands, so does m.master.
func (m *Machine) agree(in []byte) error {
	out, secret, err := m.agreement.next(in)
	if err != nil {
		return m.alert(err)
	}
	if len(out) != 0 {
		m.send(msgAgreement, out)
	}
	if secret != nil {
		m.endAgreement(secret)
	}
	return nil
}

func (a *agreement) next(in []byte) (out, secret []byte, err error) {
	if err := a.count(in); err != nil {
		return nil, nil, err
	}
	out, secret, err = a.exchange.Next(in)
	switch {
	case err != nil:
		return nil, nil, err
	case secret != nil && len(secret) == 0:
		return nil, nil, errors.New("it returned an empty secret")
	case len(out) == 0 && (secret == nil || in == nil):
		return nil, nil, errors.New("it returned no message")
	}
	return out, secret, a.count(out)
}

func (a *agreement) count(message []byte) error {
	if len(message) == 0 {
		return nil
	}
	if len(message) > a.limits.MessageBytes {
		return fmt.Errorf("a message has %d bytes, over the limit of %d", len(message), a.limits.MessageBytes)
	}
	if a.messages++; a.messages > a.limits.Messages {
		return kx.ErrNoSync
	}
	return nil
}

// endAgreement moves the key schedule on, with the agreement's secret or the
// resumed one.
func (m *Machine) endAgreement(secret []byte) {
	transcript := m.transcript.Sum()
	m.master = m.keys.Master(secret, transcript)
	if m.wantsTicket {
		m.resumption = new(m.master.Resumption(transcript))
	}
	m.agreement.exchange = nil
}

// alert tells the peer that the agreement failed, and returns the error.
func (m *Machine) alert(cause error) error {
	code := byte(alertFailed)
	if errors.Is(cause, kx.ErrNoSync) {
		code = alertNoSync
	}
	m.outbox = m.outbox[:0]
	m.send(msgAlert, []byte{code})
	return fmt.Errorf("%w: %s: %w", ErrAgreement, m.state.Agreement, cause)
}

func readAlert(body []byte) error {
	if body[0] == alertNoSync {
		return fmt.Errorf("%w at the peer: %w", ErrAgreement, kx.ErrNoSync)
	}
	return fmt.Errorf("%w at the peer", ErrAgreement)
}

// errOutOfStep reports that the two sides of a plug-in differ on its end.
var errOutOfStep = errors.New("one side finished without the other")
