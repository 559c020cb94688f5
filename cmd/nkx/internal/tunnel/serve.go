package tunnel

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/join"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/plain"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/proxy"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

// loopPause is how long a tunnel that has dialled itself does not dial.
const loopPause = time.Second

var (
	errLoop  = errors.New("the address leads back to this tunnel")
	errNoKey = errors.New("the key file has no key for this tunnel")
)

// serveProgram finds a channel for a plain connection of a client or hub.
func (t *tunnel) serveProgram(c net.Conn) {
	if !t.admit(c) {
		return
	}
	local := plain.New(c.(socket.Conn))
	find := t.channelToServer
	if t.spec.Kind == Hub {
		find = t.channelToAgent
	}
	channel, prelude := find(local, c.RemoteAddr())
	if channel == nil {
		t.open.Add(-1)
		local.Close(true)
		return
	}
	t.join(local, channel, prelude, c.RemoteAddr())
}

// channelToServer returns a standby or else a new channel, or logs why it cannot.
func (t *tunnel) channelToServer(local *plain.Socket, program net.Addr) (*conn.Conn, join.Prelude) {
	if c, prelude := t.pool.call(local.HasInput()); c != nil {
		return c, prelude
	}
	c, err := t.dialChannel(t.alive, directProtocol)
	if err != nil {
		t.log.Warn("cannot reach the server", report.Peer(program), "to", t.spec.Secure.String(), t.ownKey(), report.Error(err))
	} else if c.State().Protocol == directProtocol {
		t.keepStandbys(t.holdForProgram)
	}
	return c, join.Prelude{}
}

// channelToAgent waits for an agent's standby, or logs that none came.
func (t *tunnel) channelToAgent(local *plain.Socket, program net.Addr) (*conn.Conn, join.Prelude) {
	c, prelude := t.pool.await(local.HasInput(), t.spec.Sockets.Timeout)
	if c == nil {
		t.count(noAgent)
		t.log.Warn("no agent", report.Peer(program), "hint", "start `nkx tunnel agent`, and read its log")
	}
	return c, prelude
}

// dialChannel opens a channel to the server or hub, and counts the outcome.
func (t *tunnel) dialChannel(ctx context.Context, protocol string) (*conn.Conn, error) {
	if t.keys.Len() == 0 {
		t.count(report.Authentication)
		return nil, errNoKey
	}
	cfg, reason := t.channel, unreachable
	cfg.Protocols = []string{protocol}
	d := conn.Dialer{Config: &cfg, NetDial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		raw, err := t.dial(ctx, t.spec.Secure, t.plain)
		if err == nil {
			reason = ""
		}
		return raw, err
	}}
	c, err := d.DialContext(ctx, t.spec.Secure.Network(), t.spec.Secure.String())
	if err != nil {
		if ctx.Err() == nil {
			t.count(cmp.Or(reason, report.HandshakeReason(err)))
		}
		return nil, err
	}
	t.metrics.Handshakes.Observe(c.(*conn.Conn).HandshakeTime().Seconds())
	return c.(*conn.Conn), nil
}

// dial connects to an address, unless that is the given listener's.
func (t *tunnel) dial(ctx context.Context, to socket.Addr, own *socket.Lease) (socket.Conn, error) {
	if time.Since(time.Unix(0, t.looped.Load())) < loopPause {
		return nil, errLoop
	}
	c, err := t.spec.Sockets.Dial(ctx, to)
	if err == nil && own != nil && socket.Loops(c, own.Addr()) {
		// We shall accept that connection, and must not dial again for it.
		t.looped.Store(time.Now().UnixNano())
		socket.Reset(c)
		return nil, errLoop
	}
	return c, err
}

// serveClient serves a server's channel, which is authenticated.
func (t *tunnel) serveClient(c net.Conn) {
	channel := c.(*conn.Conn)
	if channel.State().Protocol != standbyProtocol {
		t.serveBackend(channel, nil)
	} else if call := t.standBy(t.serving, channel); call != nil {
		t.serveBackend(channel, call.answer)
	}
}

// enlistAgent takes a hub's channel, which is authenticated.
func (t *tunnel) enlistAgent(c net.Conn) {
	channel := c.(*conn.Conn)
	switch state := channel.State(); {
	case state.Protocol != agentProtocol:
		t.count(report.Handshake)
		t.log.Warn("the peer is not an agent", report.Peer(c.RemoteAddr()), report.Key(state.KeyName, state.KeyID),
			"hint", "only `nkx tunnel agent` dials a hub; programs use its --expose address")
		socket.Reset(c)
	case t.pool.size() >= t.spec.MaxConnections:
		socket.Reset(c)
	default:
		t.pool.add(channel)
	}
}

// serveBackend finds a plain connection for a channel of a server or agent.
func (t *tunnel) serveBackend(c *conn.Conn, preface []byte) {
	if !t.admit(c) {
		return
	}
	state := c.State()
	backend, err := t.dial(t.alive, t.spec.Plain, t.secure)
	if err == nil && t.spec.SendProxy {
		if err = proxy.Send(backend, c, state.KeyName, state.KeyID.String()); err != nil {
			socket.Reset(backend)
		}
	}
	if err != nil {
		t.count(noBackend)
		t.log.Warn("cannot reach the backend", report.Peer(c.RemoteAddr()), report.Key(state.KeyName, state.KeyID), report.Error(err))
		t.open.Add(-1)
		socket.Reset(c)
		return
	}
	t.join(plain.New(backend), c, join.Prelude{Preface: preface}, c.RemoteAddr())
}

// admit takes a place for c, or resets it.
func (t *tunnel) admit(c net.Conn) bool {
	if t.open.Add(1) <= int64(t.spec.MaxConnections) {
		return true
	}
	t.open.Add(-1)
	t.count(overLimit)
	t.log.Warn("too many connections", report.Peer(c.RemoteAddr()), "limit", t.spec.MaxConnections, "hint", "raise --max-connections")
	socket.Reset(c)
	return false
}

// ownKey names the key with which a client or agent dials.
func (t *tunnel) ownKey() slog.Attr {
	if first, ok := t.keys.First(); ok {
		return report.Key(first.Name, first.Key.ID())
	}
	return slog.Attr{}
}
