package handshake

import (
	"fmt"
	"slices"

	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kdf"
	"github.com/neuralkx/neuralkx/kx"
)

func (m *Machine) writeClientHello() error {
	key := m.cfg.Keys[0]
	m.early = kdf.NewEarly(key.Bytes())
	m.state.KeyID, m.state.Hybrid, m.share = key.ID(), m.cfg.Hybrid, &keyShare{mode: m.cfg.Hybrid}
	m.wantsTicket = m.cfg.SessionCache != nil && m.cfg.Hybrid != InsecureNeuralOnly

	hello := clientHello{
		version:     version,
		keyID:       key.ID(),
		ciphers:     m.cfg.ciphers(),
		agreements:  m.cfg.agreementNames(),
		hybrid:      m.cfg.Hybrid,
		wantsTicket: m.wantsTicket,
	}
	err := fillRandom(m.env.Rand, hello.random[:])
	if err != nil {
		return err
	}
	hello.nameTag = m.early.NameTag(hello.random[:], m.cfg.ServerName)
	if hello.share, err = m.share.offer(m.env.Rand); err != nil {
		return err
	}
	if m.session = m.loadSession(); m.session != nil {
		hello.ticket = []byte(m.session.ticket)
	}

	m.flight = hello.frame()
	bound := len(m.flight) - kdf.Size
	m.transcript.Add(m.flight[:bound])
	binder := m.early.Binder(m.transcript.Sum())
	copy(m.flight[bound:], binder[:])
	m.transcript.Add(binder[:])
	m.state.Flights++
	return nil
}

func (m *Machine) readServerHello(frame []byte) error {
	body := frame[HeaderBytes:]
	switch record.Type(frame[0]) {
	case record.Rejection:
		return readRejection(body)
	case record.Refusal:
		return m.readRefusal(body)
	}
	var hello serverHello
	switch {
	case !hello.read(body):
		return malformed("server hello")
	case !slices.Contains(m.cfg.ciphers(), hello.cipher):
		return fmt.Errorf("%w: the server chose a cipher that was not offered", ErrProtocol)
	case hello.resumed && m.session == nil:
		return fmt.Errorf("%w: the server resumed without a ticket", ErrProtocol)
	}
	shared, err := m.share.finish(hello.share)
	if err != nil {
		return err
	}
	m.state.Cipher, m.state.Resumed = hello.cipher, hello.resumed
	m.transcript.Add(frame)
	m.encrypt(shared)
	for _, a := range m.cfg.agreements() {
		m.maxMessageBytes = max(m.maxMessageBytes, kx.LimitsOf(a).MessageBytes)
	}
	m.onRecord = m.readChoice
	return nil
}

// readChoice reads the server's first record.
func (m *Machine) readChoice() error {
	name := string(m.take(msgChoice))
	i := slices.IndexFunc(m.cfg.agreements(), func(a kx.KeyAgreement) bool { return a.Name() == name })
	if i < 0 || m.state.Resumed && name != m.session.agreement {
		return fmt.Errorf("%w: the server chose an agreement that was not offered", ErrProtocol)
	}
	m.state.Agreement = name
	if m.state.Resumed {
		m.endAgreement([]byte(*m.session.secret))
	} else if err := m.startAgreement(m.cfg.agreements()[i], kx.Responder); err != nil {
		return err
	}
	m.onRecord = m.readServerRecord
	return m.readServerRecord()
}

func (m *Machine) readServerRecord() error {
	m.state.Flights += 2 // this one, and our reply
	if m.take(msgChoice) != nil {
		return malformed("record: a second choice")
	}
	if m.master == nil {
		in := m.take(msgAgreement)
		if in == nil {
			return m.alert(errOutOfStep)
		}
		serverDone := len(m.inbox) != 0
		if err := m.agree(in); err != nil {
			return err
		}
		// We reply exactly when the server's side still runs.
		if replied := len(m.outbox) != 0; replied == serverDone {
			return m.alert(errOutOfStep)
		} else if replied {
			return nil
		}
	} else if !m.state.Resumed && m.take(msgAgreement) != nil {
		return m.alert(errOutOfStep)
	}

	ticket := m.take(msgTicket)
	if err := m.takeFinished(m.master.ServerFinished); err != nil {
		return err
	}
	m.storeSession(ticket)
	m.sendFinished(m.master.ClientFinished)
	m.succeed()
	return nil
}
