// Package conn is an authenticated, encrypted [net.Conn] between two holders of
// a pre-shared key.
//
//	cfg := &conn.Config{Keys: []authseed.Key{key}}
//	l, err := conn.Listen("tcp", ":7000", cfg)        // a server
//	c, err := conn.Dial(ctx, "tcp", "host:7000", cfg) // a client
//	c, err := conn.Upgrade(ctx, raw, conn.Client, cfg) // either, on any net.Conn
//
// Its security rests on the key, X25519 and ML-KEM. A neural key agreement is
// mixed into every key as well, but nothing depends on its staying secret.
package conn

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/neuralkx/neuralkx/handshake"
	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kdf"
)

// A Conn is an established channel. Its methods may be called from many
// goroutines at once. A timeout is recoverable, in both directions; every other
// error is final.
type Conn struct {
	raw      net.Conn
	state    State
	exporter *kdf.Secret

	in  inbound
	out outbound

	closed  atomic.Bool           // set under mu
	readEnd atomic.Pointer[error] // in.err, for those without its lock

	// unfinished counts the Writes under way and those that Close has failed, so
	// that End never follows half of one.
	unfinished atomic.Int32

	// mu orders changes of deadline and closing. It is never held during I/O.
	mu       sync.Mutex
	deadline writeDeadline
}

var _ net.Conn = (*Conn)(nil)

// Upgrade runs the handshake on raw, which must be a reliable byte stream, and
// takes it over: raw is closed on failure, and otherwise with the Conn.
//
// The context and [Config.HandshakeTimeout] bound the handshake alone. Upgrade
// sets no deadline on raw.
func Upgrade(ctx context.Context, raw net.Conn, role Role, cfg *Config) (*Conn, error) {
	if raw == nil {
		return nil, fmt.Errorf("%w: the transport is nil", ErrConfig)
	}
	var env handshake.Env
	if role == Client && cfg != nil && cfg.SessionCache != nil && raw.RemoteAddr() != nil {
		env.Address = raw.RemoteAddr().String()
	}
	return upgrade(ctx, raw, role, cfg, env)
}

// Dial connects to addr and runs a client's handshake. The network is "tcp",
// "tcp4", "tcp6" or "unix". [Config.HandshakeTimeout] bounds the connecting,
// and then the handshake.
func Dial(ctx context.Context, network, addr string, cfg *Config) (*Conn, error) {
	if err := cmp.Or(checkNetwork(network), cfg.Check(Client)); err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: cmp.Or(cfg.HandshakeTimeout, handshake.DefaultTimeout)}
	raw, err := dialer.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return upgrade(ctx, raw, Client, cfg, handshake.Env{Address: addr})
}

func checkNetwork(network string) error {
	switch network {
	case "tcp", "tcp4", "tcp6", "unix":
		return nil
	}
	return fmt.Errorf("%w: network %q is not tcp, tcp4, tcp6 or unix", ErrConfig, network)
}

func upgrade(ctx context.Context, raw net.Conn, role Role, cfg *Config, env handshake.Env) (*Conn, error) {
	m, err := handshake.New(role, cfg, env)
	if err != nil {
		raw.Close()
		return nil, err
	}
	result, rest, err := m.Run(ctx, raw)
	if err != nil {
		return nil, err
	}
	c := &Conn{raw: raw, state: result.State, exporter: new(result.Exporter)}
	c.in.frames = record.NewReader(raw, rest)
	c.in.key = record.NewKey(c.state.Cipher, result.Receive)
	c.out.key = record.NewKey(c.state.Cipher, result.Send)
	*result = handshake.Result{}
	return c, nil
}

// State returns what the handshake settled, such as the peer's key.
func (c *Conn) State() State { return c.state }

// ExportKeyingMaterial returns n secret bytes, at most 8,160, that are the same
// at both ends and differ for every connection, label, context and length. A
// nil context is an empty one.
func (c *Conn) ExportKeyingMaterial(label string, context []byte, n int) ([]byte, error) {
	return c.exporter.Export(label, context, n)
}

// NetConn returns the transport, for setting socket options. Writing it breaks
// the channel, and so does reading it before Read has returned io.EOF.
func (c *Conn) NetConn() net.Conn { return c.raw }

// LocalAddr returns the transport's local address.
func (c *Conn) LocalAddr() net.Addr { return c.raw.LocalAddr() }

// RemoteAddr returns the transport's remote address.
func (c *Conn) RemoteAddr() net.Addr { return c.raw.RemoteAddr() }

// Format prints the addresses, and keeps keys and data from package fmt.
func (c *Conn) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "neuralkx(%v -> %v)", c.LocalAddr(), c.RemoteAddr())
}
