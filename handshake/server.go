package handshake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/cryptobyte"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/kdf"
	"github.com/neuralkx/neuralkx/kx"
)

func (m *Machine) readClientHello(ctx context.Context, frame []byte) error {
	var hello clientHello
	rest, err := m.checkBinder(ctx, frame, &hello)
	if err != nil {
		return err
	}
	m.env.Progress(false)
	if !hello.readRest(rest) {
		return m.refuse(malformed("client hello"), "")
	}
	chosen, err := m.negotiate(&hello)
	if err != nil {
		return err
	}

	reply := serverHello{cipher: m.state.Cipher}
	if err := fillRandom(m.env.Rand, reply.random[:]); err != nil {
		return err
	}
	var shared []byte
	m.share = &keyShare{mode: hello.hybrid}
	if reply.share, shared, err = m.share.answer(hello.share, m.env.Rand); err != nil {
		return m.refuse(err, "")
	}
	m.wantsTicket = hello.wantsTicket && hello.hybrid != InsecureNeuralOnly
	resumedSecret := m.redeem(hello.ticket)
	m.state.Resumed, reply.resumed = resumedSecret != nil, resumedSecret != nil

	m.flight = reply.frame()
	m.transcript.Add(m.flight)
	m.encrypt(shared)
	m.send(msgChoice, []byte(m.state.Agreement))
	m.state.Flights = 2
	m.onRecord = m.readClientRecord
	if m.state.Resumed {
		m.endAgreement(resumedSecret)
		return m.writeServerFinished()
	}
	if err := m.startAgreement(chosen, kx.Initiator); err != nil {
		return err
	}
	return m.serverAgree(nil)
}

// decoy is checked in place of an unknown key, so that it takes as long to
// reject as a wrong one.
var decoy = authseed.Generate()

// checkBinder comes before all costly work. It reads the head of the hello, and
// returns the rest, up to the binder.
func (m *Machine) checkBinder(ctx context.Context, frame []byte, hello *clientHello) (rest cryptobyte.String, err error) {
	rest = frame[HeaderBytes:]
	if rest.ReadUint16(&hello.version) && hello.version != version {
		return nil, m.reject(rejectVersion, fmt.Errorf("%w: the client speaks %d, not %d", ErrVersion, hello.version, version))
	}
	if !hello.readHead(&rest) || len(rest) < kdf.Size {
		return nil, malformed("client hello")
	}
	key, err := m.cfg.findKey(ctx, hello.keyID)
	if err != nil {
		key = decoy
	}
	m.early = kdf.NewEarly(key.Bytes())
	bound := len(frame) - kdf.Size
	m.transcript.Add(frame[:bound])
	valid := m.early.Binder(m.transcript.Sum()).Matches(frame[bound:])
	if err != nil {
		return nil, m.reject(rejectKey, fmt.Errorf("%w: key ID %v: %w", ErrAuthentication, hello.keyID, err))
	}
	if !valid {
		return nil, m.reject(rejectKey, forged("the hello for key ID "+hello.keyID.String()))
	}
	m.transcript.Add(frame[bound:])
	m.state.KeyID = hello.keyID
	return rest[:len(rest)-kdf.Size], nil
}

// negotiate picks from the server's own lists, so no parameter comes from the
// wire.
func (m *Machine) negotiate(hello *clientHello) (kx.KeyAgreement, error) {
	if !m.early.NameTag(hello.random[:], m.cfg.ServerName).Matches(hello.nameTag[:]) {
		return nil, m.refuse(ErrServerName, "")
	}
	if hello.hybrid > m.cfg.Hybrid {
		err := fmt.Errorf("%w: the client sent %v, below %v", ErrHybrid, hello.hybrid, m.cfg.Hybrid)
		return nil, m.refuse(err, m.cfg.Hybrid.String())
	}
	ciphers := m.cfg.ciphers()
	c := slices.IndexFunc(ciphers, func(c Cipher) bool { return slices.Contains(hello.ciphers, c) })
	if c < 0 {
		err := fmt.Errorf("%w: the client offers %s", ErrNoCipher, clip(fmt.Sprint(hello.ciphers)))
		return nil, m.refuse(err, fmt.Sprint(ciphers))
	}
	m.state.Hybrid, m.state.Cipher = hello.hybrid, ciphers[c]
	for _, a := range m.cfg.agreements() {
		if name := a.Name(); slices.Contains(hello.agreements, name) {
			m.state.Agreement = name
			return a, nil
		}
	}
	err := fmt.Errorf("%w: the client offers %q", ErrNoAgreement, clip(strings.Join(hello.agreements, " ")))
	return nil, m.refuse(err, strings.Join(m.cfg.agreementNames(), " "))
}

func (m *Machine) readClientRecord() error {
	if m.state.Flights++; m.state.Flights == 3 {
		m.env.Progress(true)
	}
	if m.master != nil {
		if err := m.takeFinished(m.master.ClientFinished); err != nil {
			return err
		}
		m.succeed()
		return nil
	}
	in := m.take(msgAgreement)
	if in == nil || len(m.inbox) != 0 {
		return malformed("record: it must be one message of the agreement")
	}
	m.state.Flights++
	return m.serverAgree(in)
}

func (m *Machine) serverAgree(in []byte) error {
	if err := m.agree(in); err != nil || m.master == nil {
		return err
	}
	return m.writeServerFinished()
}

func (m *Machine) writeServerFinished() error {
	if m.wantsTicket {
		ticket, err := m.issue()
		if err != nil {
			m.outbox = nil
			return err
		}
		m.send(msgTicket, ticket)
	}
	m.sendFinished(m.master.ServerFinished)
	return nil
}
