// Package tunnel carries plain connections over channels, one channel each.
package tunnel

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

// The pause after a shortage doubles from the first of these to the second.
const (
	minPause = 5 * time.Millisecond
	maxPause = 500 * time.Millisecond
)

var errStopped = errors.New("the tunnel was stopped")

// Config sets up one end of a tunnel.
type Config struct {
	Role           conn.Role // a client listens in the plain, a server dials so
	Listen, To     socket.Addr
	Sockets        socket.Options
	Channel        conn.Config // with the first keys
	MaxConnections int
	Log            *slog.Logger
}

// A Tunnel is one end of a tunnel, running.
type Tunnel struct {
	cfg      Config
	keys     keyring
	listener net.Listener
	cut      context.CancelCauseFunc
	open     atomic.Int64
	done     chan struct{}
}

// Start listens, and serves in the background.
func Start(cfg Config) (*Tunnel, error) {
	t := &Tunnel{cfg: cfg, done: make(chan struct{})}
	t.keys.ctx, t.cut = context.WithCancelCause(context.Background())
	t.keys.replace(cfg.Channel.Keys)
	t.cfg.Channel.Keys = nil

	var err error
	if t.listener, err = cfg.Sockets.Listen(cfg.Listen); err != nil {
		return nil, err
	}
	serve := t.servePlain
	if cfg.Role == conn.Client {
		t.cfg.Channel.SessionCache = conn.NewSessionCache(0)
	} else {
		serve = t.serveChannel
		t.cfg.Channel.GetKey = t.keys.getKey
		t.cfg.Channel.OnHandshakeError = report.HandshakeErrors(cfg.Log)
		inner := t.listener
		if t.listener, err = conn.NewListener(inner, &t.cfg.Channel); err != nil {
			inner.Close()
			return nil, err
		}
	}
	go t.accept(serve)
	return t, nil
}

// Addr returns the address on which t listens.
func (t *Tunnel) Addr() net.Addr { return t.listener.Addr() }

// Open returns the number of connections.
func (t *Tunnel) Open() int { return int(t.open.Load()) }

// SetKeys replaces the keys with at least one, resets the connections of those
// that are gone, and returns how many keys that was.
func (t *Tunnel) SetKeys(keys []authseed.Key) (removed int) { return t.keys.replace(keys) }

// Drain stops listening. The channel that it returns is closed after the last
// connection.
func (t *Tunnel) Drain() <-chan struct{} {
	t.listener.Close()
	return t.done
}

// Cut resets every connection.
func (t *Tunnel) Cut() { t.cut(errStopped) }

func (t *Tunnel) accept(serve func(net.Conn)) {
	var serving sync.WaitGroup
	defer close(t.done)
	defer serving.Wait()
	for pause := minPause; ; {
		c, err := t.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			report.AcceptFailed(t.cfg.Log, err)
			time.Sleep(pause)
			pause = min(2*pause, maxPause)
		case t.Open() >= t.cfg.MaxConnections:
			socket.Reset(c)
			t.cfg.Log.Warn("too many connections", report.Peer(c.RemoteAddr()),
				"limit", t.cfg.MaxConnections, "hint", "raise --max-connections")
		default:
			pause = minPause
			t.open.Add(1)
			serving.Go(func() {
				defer t.open.Add(-1)
				serve(c)
			})
		}
	}
}

// servePlain serves a client's connection.
func (t *Tunnel) servePlain(c net.Conn) {
	socket.ResetOnClose(c, true) // so that not even our death passes for an end
	key := t.keys.current()
	cfg := t.cfg.Channel
	cfg.Keys = []authseed.Key{key.key}

	var channel *conn.Conn
	raw, err := t.cfg.Sockets.Dial(key.ctx, t.cfg.To)
	if err == nil {
		channel, err = conn.Upgrade(key.ctx, raw, conn.Client, &cfg)
	}
	if err != nil {
		c.Close()
		t.cfg.Log.Warn("cannot reach the server", "to", t.cfg.To.String(), "key_id", key.key.ID(), report.Error(err))
		return
	}
	t.join(key, c.(socket.Conn), channel, c.RemoteAddr())
}

// serveChannel serves a server's connection, which is authenticated.
func (t *Tunnel) serveChannel(c net.Conn) {
	channel := c.(*conn.Conn)
	id := channel.State().KeyID
	key := t.keys.find(id)
	if key == nil { // a reload came during the handshake
		socket.Reset(c)
		t.cfg.Log.Warn("connection refused", report.Peer(c.RemoteAddr()), "key_id", id, report.Error(errKeyRemoved))
		return
	}
	plain, err := t.dialBackend(key.ctx)
	if err != nil {
		socket.Reset(c)
		t.cfg.Log.Warn("cannot reach the backend", report.Peer(c.RemoteAddr()), report.Error(err))
		return
	}
	socket.ResetOnClose(plain, true)
	t.join(key, plain, channel, c.RemoteAddr())
}

// dialBackend waits a little for a descriptor: if unauthenticated clients hold
// them all, the listener is about to drop one.
func (t *Tunnel) dialBackend(ctx context.Context) (socket.Conn, error) {
	for pause := minPause; ; pause *= 2 {
		c, err := t.cfg.Sockets.Dial(ctx, t.cfg.To)
		if !errors.Is(err, syscall.EMFILE) || pause > 2*maxPause {
			return c, err
		}
		time.Sleep(pause)
	}
}

func (t *Tunnel) join(key *lease, plain socket.Conn, channel *conn.Conn, peer net.Addr) {
	report.Connected(t.cfg.Log, peer, channel.State())
	r := &relay{plain: plain, channel: channel}
	err := r.run(key.ctx)
	about := slog.GroupAttrs("", report.Peer(peer), slog.Any("key_id", key.key.ID()),
		slog.Int64("sent", r.sent.Load()), slog.Int64("received", r.received.Load()))
	if err != nil {
		t.cfg.Log.Warn("connection reset", about, report.Error(err))
	} else {
		t.cfg.Log.Debug("connection closed", about)
	}
}
