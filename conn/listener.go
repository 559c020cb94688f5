package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/handshake"
)

// The pause after accepting has failed for want of resources doubles from the
// first of these to the second.
const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = 250 * time.Millisecond
)

// maxReports keeps strangers from piling up goroutines in a callback that blocks.
const maxReports = 1024

// Listen is [NewListener] on a new socket. The network is "tcp", "tcp4", "tcp6"
// or "unix".
func Listen(network, addr string, cfg *Config) (net.Listener, error) {
	if err := cmp.Or(checkNetwork(network), cfg.Check(Server)); err != nil {
		return nil, err
	}
	inner, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	return NewListener(inner, cfg)
}

// NewListener takes over inner, and returns a listener whose Accept gives only
// authenticated connections, each a [*Conn]. Handshakes run beside Accept, and
// a failed one is never its error; see [Config.OnHandshakeError].
//
// With [Config.MaxPending] clients unauthenticated, or no descriptor left, a
// newcomer displaces the one that has made no progress for longest.
//
// The listener keeps a copy of cfg. To change keys while it runs, use
// [Config.GetKey]. Closing it, or inner, drops the connections that Accept has
// not given out, and no others.
func NewListener(inner net.Listener, cfg *Config) (net.Listener, error) {
	if inner == nil {
		return nil, fmt.Errorf("%w: the inner listener is nil", ErrConfig)
	}
	if err := cfg.Check(Server); err != nil {
		return nil, err
	}
	l := &listener{
		inner:   inner,
		cfg:     indexed(*cfg),
		lobby:   newLobby(cmp.Or(cfg.MaxPending, defaultMaxPending)),
		results: make(chan accepted),
		reports: make(chan struct{}, maxReports),
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	go l.serve()
	return l, nil
}

// indexed moves the keys into a map, so that their number costs a handshake
// nothing.
func indexed(cfg Config) *Config {
	byID := make(map[authseed.KeyID]authseed.Key, len(cfg.Keys))
	for _, key := range cfg.Keys {
		byID[key.ID()] = key
	}
	fallback := cfg.GetKey
	cfg.Keys, cfg.Agreements, cfg.Ciphers = nil, slices.Clone(cfg.Agreements), slices.Clone(cfg.Ciphers)
	cfg.GetKey = func(ctx context.Context, id authseed.KeyID) (authseed.Key, error) {
		if key, ok := byID[id]; ok {
			return key, nil
		}
		if fallback != nil {
			return fallback(ctx, id)
		}
		return authseed.Key{}, ErrUnknownKey
	}
	return &cfg
}

type listener struct {
	inner   net.Listener
	cfg     *Config
	lobby   *lobby
	results chan accepted
	reports chan struct{}   // a token for each OnHandshakeError that runs
	ctx     context.Context // done once closed
	stop    context.CancelFunc
}

// accepted is a result of Accept.
type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	if l.ctx.Err() == nil {
		select {
		case a := <-l.results:
			return a.conn, a.err
		case <-l.ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "accept", Net: l.Addr().Network(), Addr: l.Addr(), Err: net.ErrClosed}
}

func (l *listener) Addr() net.Addr { return l.inner.Addr() }

func (l *listener) Close() error {
	l.stop()
	return l.inner.Close()
}

func (l *listener) serve() {
	defer l.stop()
	var pause time.Duration
	for l.ctx.Err() == nil {
		raw, err := l.inner.Accept()
		switch {
		case err == nil:
			pause = 0
			if v := l.lobby.enter(l.ctx, raw); v != nil {
				go l.handshake(v)
			}
		case errors.Is(err, net.ErrClosed):
			return
		case !isShortage(err):
			l.deliver(accepted{err: err})
		case !l.lobby.evictStale():
			go l.report(l.Addr(), fmt.Errorf("neuralkx: accepting pauses: %w", err))
			pause = min(max(2*pause, minAcceptPause), maxAcceptPause)
			select {
			case <-time.After(pause):
			case <-l.ctx.Done():
			}
		}
	}
}

// isShortage reports whether accepting failed for a reason that will pass.
func isShortage(err error) bool {
	e, ok := errors.AsType[interface {
		error
		Temporary() bool
	}](err)
	return ok && e.Temporary() && !isDeadline(err) ||
		errors.Is(err, syscall.ENOBUFS) || errors.Is(err, syscall.ENOMEM)
}

func (l *listener) handshake(v *visitor) {
	remote := v.raw.RemoteAddr()
	c, err := upgrade(v.ctx, v.raw, Server, l.cfg, handshake.Env{
		Progress: func(authenticated bool) { l.lobby.advance(v, authenticated) },
	})
	if err == nil && !l.deliver(accepted{conn: c}) {
		c.Abort()
	}
	l.lobby.leave(v)
	if err != nil {
		l.report(remote, err)
	}
}

func (l *listener) deliver(a accepted) bool {
	select {
	case l.results <- a:
		return true
	case <-l.ctx.Done():
		return false
	}
}

func (l *listener) report(addr net.Addr, err error) {
	if l.cfg.OnHandshakeError == nil || l.ctx.Err() != nil {
		return
	}
	select {
	case l.reports <- struct{}{}:
		l.cfg.OnHandshakeError(addr, err)
		<-l.reports
	default:
	}
}
