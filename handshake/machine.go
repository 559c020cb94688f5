// Package handshake authenticates two holders of a pre-shared key and gives
// them traffic secrets. It is TLS 1.3's psk_dhe_ke with one more stage: a
// [kx.KeyAgreement] runs inside the encryption, on secret inputs, and its
// secret joins those of X25519 and ML-KEM.
//
// A [Machine] does no I/O, and [Machine.Run] drives one over a net.Conn. Most
// programs want package conn instead. docs/protocol.md is the specification.
package handshake

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kdf"
)

// HeaderBytes is how much of a frame [Machine.FrameSize] needs.
const HeaderBytes = record.HeaderBytes

// An Env is what one handshake takes from its surroundings. The zero Env works.
type Env struct {
	// Address is the server's, under which a client caches its session.
	Address string
	// Rand replaces crypto/rand. A predictable one, as for test vectors, ruins
	// the channel's security.
	Rand io.Reader
	// Now replaces time.Now, for the age of tickets.
	Now func() time.Time
	// Progress is called by a server twice: with false for a valid binder,
	// which a replayed hello also has, and with true for the client's first
	// encrypted record, which authenticates it.
	Progress func(authenticated bool)
}

// State is what a handshake settled.
type State struct {
	Agreement  string // its name; if Resumed, it ran in an earlier handshake
	Hybrid     Hybrid
	Cipher     Cipher
	KeyID      authseed.KeyID
	ServerName string
	Resumed    bool
	Flights    int // of both ends together
}

// A Result is what a successful handshake hands to the record layer.
type Result struct {
	State                   State
	Send, Receive, Exporter kdf.Secret
}

// A Machine is one end of one handshake. It is not safe for concurrent use.
type Machine struct {
	role  Role
	cfg   *Config
	env   Env
	state State

	onRecord func() error // reads the next record, once in inbox; nil during the hellos
	result   *Result
	err      error

	// Secrets are behind pointers, where fmt does not reach them.
	transcript      *kdf.Transcript
	early           *kdf.Early
	share           *keyShare
	keys            *kdf.Handshake
	master          *kdf.Master
	in, out         *record.Key
	agreement       agreement
	maxMessageBytes int // of the agreement, or before the choice of any offered

	wantsTicket bool
	resumption  *kdf.Secret // for that ticket
	session     *Session    // client: the one presented
	expiry      time.Time   // server: of the ticket to issue

	plaintext []byte // of the last record received
	inbox     []byte // its messages that are not yet taken
	outbox    []byte // messages for this flight's record
	flight    []byte // frames to send
}

// New checks cfg and returns a machine at the start of a handshake.
func New(role Role, cfg *Config, env Env) (*Machine, error) {
	if err := cfg.Check(role); err != nil {
		return nil, err
	}
	if env.Rand == nil {
		env.Rand = rand.Reader
	}
	if env.Now == nil {
		env.Now = time.Now
	}
	if env.Progress == nil {
		env.Progress = func(bool) {}
	}
	m := &Machine{role: role, cfg: cfg, env: env, transcript: kdf.NewTranscript()}
	m.state.ServerName = cfg.ServerName
	return m, nil
}

// Format hides the secrets in m from package fmt.
func (m *Machine) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "handshake%+v", m.state) }

// Result returns nil until the handshake has succeeded. A client must still
// send the flight that came with its success.
func (m *Machine) Result() *Result { return m.result }

// FrameSize returns the whole size of the frame that begins with header, of at
// least [HeaderBytes]. It fails if no such frame may come now, so that nothing
// need be awaited or allocated for it.
func (m *Machine) FrameSize(header []byte) (int, error) {
	if len(header) < HeaderBytes {
		return 0, malformed("header")
	}
	t, n := record.ParseHeader(header)
	expected, least, most := false, 1, maxHelloBytes
	switch {
	case m.onRecord != nil:
		expected, least, most = t == record.Handshake, record.TagBytes+1, m.maxMessageBytes+maxFramingBytes
	case m.role == Server:
		expected = t == record.ClientHello
	default:
		expected = t == record.ServerHello || t == record.Rejection || t == record.Refusal
	}
	if !expected {
		return 0, fmt.Errorf("%w: a frame of type %#02x is out of place%s", ErrProtocol, byte(t), guessProtocol(t))
	}
	if n < least || n > most {
		return 0, fmt.Errorf("%w: a frame of %d bytes is outside %d to %d", ErrProtocol, n, least, most)
	}
	return HeaderBytes + n, nil
}

// guessProtocol names the likely cause of a stray first byte.
func guessProtocol(first record.Type) string {
	switch {
	case first == 0x15 || first == 0x16:
		return " (it looks like TLS)"
	case ' ' <= first && first <= '~':
		return " (it looks like plain text, such as HTTP)"
	case first == record.ClientHello:
		return " (the peer is a client too, or echoes)"
	}
	return ""
}

// Next takes the peer's next frame, which it neither changes nor retains, and
// returns the flight to send in one write, valid until the next call. The
// flight is empty if the peer's own goes on. A client begins with a nil frame.
//
// An error is final. A flight that comes with it tells the peer the reason.
// The context is for [Config.GetKey].
func (m *Machine) Next(ctx context.Context, frame []byte) (flight []byte, err error) {
	if m.err != nil {
		return nil, m.err
	}
	if m.result != nil {
		return nil, fmt.Errorf("%w: the handshake is over", ErrProtocol)
	}
	m.flight, m.outbox = m.flight[:0], m.outbox[:0]
	m.err = m.step(ctx, frame)
	if len(m.outbox) != 0 {
		m.flight = m.out.Seal(m.flight, record.Handshake, m.outbox)
	}
	if m.err != nil {
		m.forgetSession()
	}
	return m.flight, m.err
}

func (m *Machine) step(ctx context.Context, frame []byte) error {
	if m.role == Client && m.early == nil {
		if len(frame) != 0 {
			return fmt.Errorf("%w: the client speaks first", ErrProtocol)
		}
		return m.writeClientHello()
	}
	if size, err := m.FrameSize(frame); err != nil {
		return err
	} else if size != len(frame) {
		return malformed("frame")
	}
	if m.onRecord == nil {
		if m.role == Server {
			return m.readClientHello(ctx, frame)
		}
		return m.readServerHello(frame)
	}

	var ok bool
	if m.plaintext, ok = m.in.Open(m.plaintext[:0], frame); !ok {
		return forged("a handshake record")
	}
	if !wellFormed(m.plaintext) {
		return malformed("record")
	}
	m.inbox = m.plaintext
	if alert := m.take(msgAlert); alert != nil {
		return readAlert(alert)
	}
	return m.onRecord()
}

// encrypt ends the hellos.
func (m *Machine) encrypt(shared []byte) {
	m.keys = m.early.Handshake(shared, m.transcript.Sum())
	clear(shared)
	send, receive := m.orient(m.keys.Client, m.keys.Server)
	m.out, m.in = record.NewKey(m.state.Cipher, send), record.NewKey(m.state.Cipher, receive)
}

// takeFinished checks the last message of the record in hand.
func (m *Machine) takeFinished(derive func(kdf.Hash) kdf.Tag) error {
	want := derive(m.transcript.Sum())
	got := m.take(msgFinished)
	if got == nil {
		return malformed("record: Finished was due")
	}
	if !want.Matches(got) {
		// Only a holder of the handshake keys gets this far.
		return fmt.Errorf("%w: the peer's Finished is wrong, so the agreement's secrets may differ", ErrAuthentication)
	}
	return nil
}

func (m *Machine) sendFinished(derive func(kdf.Hash) kdf.Tag) {
	tag := derive(m.transcript.Sum())
	m.send(msgFinished, tag[:])
}

// succeed ends the handshake, after the client's Finished.
func (m *Machine) succeed() {
	traffic := m.master.Traffic(m.transcript.Sum())
	m.result = &Result{State: m.state, Exporter: traffic.Exporter}
	m.result.Send, m.result.Receive = m.orient(traffic.Client, traffic.Server)
	m.early, m.keys, m.master, m.resumption = nil, nil, nil, nil
	m.onRecord = nil
}

func (m *Machine) orient(client, server kdf.Secret) (send, receive kdf.Secret) {
	if m.role == Client {
		return client, server
	}
	return server, client
}
