// Package tunnel carries plain connections over channels, one channel each.
package tunnel

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/metrics"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

const (
	// The pause after accepting has failed doubles from the first of these to
	// the second.
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = 500 * time.Millisecond

	// settleTime is how long a tunnel that has stopped listening waits for the
	// handshakes under way. Silent strangers can make it wait for all of it.
	settleTime = 2 * time.Second
	settlePoll = 5 * time.Millisecond
)

var errStopped = errors.New("the tunnel was stopped")

// A tunnel is one end of a tunnel, running. A change of its settings replaces it
// with another.
type tunnel struct {
	spec    Spec     // never changes
	allowed []string // the latest version of spec.Keys; guarded by the fleet's lock
	fleet   *Fleet
	log     *slog.Logger
	metrics *metrics.Tunnel
	keys    authseed.Keyring // those of the file that it uses
	channel conn.Config

	secure, plain *socket.Lease // nil on a side where it dials
	channels      net.Listener  // on secure
	handshaken    atomic.Int64  // connections from secure whose handshake is over

	alive    context.Context // until it is cut
	kill     context.CancelCauseFunc
	serving  context.Context // until it drains
	stop     context.CancelFunc
	standbys standbys
	pool     pool

	open   atomic.Int64   // connections with a place under MaxConnections
	looped atomic.Int64   // when it last dialled itself, in Unix nanoseconds
	tasks  sync.WaitGroup // all that a drain waits for

	mu          sync.Mutex
	connections map[*connection]struct{} // guarded by mu
}

// newTunnel returns a tunnel that has no keys, and does nothing yet.
func newTunnel(f *Fleet, spec Spec) *tunnel {
	t := &tunnel{
		spec: spec, allowed: spec.Keys, fleet: f, log: spec.Logger(f.Log), channel: spec.Channel,
		metrics:     f.Metrics.Tunnel(spec.Name, string(spec.Kind)),
		connections: map[*connection]struct{}{},
	}
	for _, reason := range reasons {
		t.metrics.Failures(string(reason)) // a rate needs the zero before the first failure
	}
	t.channel.Keyring = &t.keys
	t.alive, t.kill = context.WithCancelCause(context.Background())
	t.serving, t.stop = context.WithCancel(t.alive)
	t.standbys.renew(t.serving)
	t.pool.init(t.metrics.Standby)
	return t
}

// start serves in the background, on the ports of [Spec.Listens].
func (t *tunnel) start(ports []*socket.Port) {
	if !t.spec.Kind.HasBackend() {
		t.plain = ports[len(ports)-1].Lease(t.spec.Sockets)
		if socket.Exposed(t.plain.Addr()) {
			t.log.Warn("other machines can use this tunnel without the key", "address", t.plain.Addr().String(), "hint", "give a port alone")
		}
	}
	if t.spec.Kind.Role() == conn.Server {
		t.listenForChannels(ports[0])
	}

	switch keys := slog.Int("keys", t.keys.Len()); t.spec.Kind {
	case Server:
		t.log.Info("listening", "address", t.secure.Addr().String(), "to", t.spec.Plain.String(), keys)
		t.accept(t.channels, t.serveClient)
	case Client:
		t.log.Info("listening", "address", t.plain.Addr().String(), "to", t.spec.Secure.String(), keys)
		t.accept(t.plain, t.serveProgram)
	case Hub:
		t.log.Info("listening", "address", t.secure.Addr().String(), "expose", t.plain.Addr().String(), keys)
		t.accept(t.channels, t.enlistAgent)
		t.accept(t.plain, t.serveProgram)
	case Agent:
		t.log.Info("dialling", "hub", t.spec.Secure.String(), "to", t.spec.Plain.String(), keys)
		t.keepStandbys(t.offerToHub)
	}
}

func (t *tunnel) listenForChannels(port *socket.Port) {
	t.secure = port.Lease(t.spec.Sockets)
	cfg, record := t.channel, report.HandshakeErrors(t.log)
	cfg.Protocols = []string{directProtocol, standbyProtocol}
	if t.spec.Kind == Hub {
		cfg.Protocols = []string{agentProtocol}
	}
	cfg.GetKey = t.fleet.explainKey
	cfg.OnHandshakeError = func(peer net.Addr, err error) {
		reason := report.HandshakeReason(err)
		if reason != report.Accept {
			t.handshaken.Add(1)
		}
		t.count(reason)
		record(peer, err)
	}
	var err error
	if t.channels, err = conn.NewListener(t.spec.AcceptProxy.Listener(t.secure), &cfg); err != nil {
		panic(err) // a Spec has a valid Config
	}
}

// accept serves each connection of l in a goroutine, until l is closed.
func (t *tunnel) accept(l net.Listener, serve func(net.Conn)) {
	t.tasks.Go(func() {
		for pause := minAcceptPause; ; {
			c, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				t.count(report.Accept)
				report.AcceptFailed(t.log, err)
				time.Sleep(pause)
				pause = min(2*pause, maxAcceptPause)
				continue
			}
			pause = minAcceptPause
			if channel, ok := c.(*conn.Conn); ok {
				t.handshaken.Add(1)
				t.metrics.Handshakes.Observe(channel.HandshakeTime().Seconds())
			}
			t.tasks.Go(func() { serve(c) })
		}
	})
}

// chooseKeys takes the tunnel's keys from those of the file, and revokes the rest.
func (t *tunnel) chooseKeys(file []authseed.Entry) {
	keys, _ := Choose(file, t.allowed)
	before, _ := t.keys.First()
	if err := t.keys.Replace(keys); err != nil {
		panic(err) // they come from a keyring
	}
	// New connections must use the new key, and a client's should go where the
	// server's name now leads. So the standbys are replaced.
	if now, _ := t.keys.First(); t.spec.Kind.Role() == conn.Client && now.Key.ID() != before.Key.ID() || t.spec.Kind == Client {
		t.standbys.renew(t.serving)
		t.pool.flush()
	}
}

// release gives up the ports, which another tunnel may then take.
func (t *tunnel) release() {
	if t.plain != nil {
		t.plain.Close()
	}
	if t.secure != nil {
		t.secure.Stop()
	}
}

// drain follows release, and returns after the last connection. When ctx ends, it
// resets those that remain.
func (t *tunnel) drain(ctx context.Context) {
	defer context.AfterFunc(ctx, t.cut)()
	t.stop()
	if t.channels != nil {
		unsettled := func() bool { return t.handshaken.Load() < t.secure.Accepted() || t.pool.waiting.Load() > 0 }
		for end := time.Now().Add(settleTime); unsettled() && time.Now().Before(end) && ctx.Err() == nil; {
			if t.pool.waiting.Load() == 0 {
				t.pool.flush() // so that agents turn to this hub's successor
			}
			time.Sleep(settlePoll)
		}
		t.channels.Close()
	}
	t.pool.close()
	t.tasks.Wait()
}

// cut resets every connection.
func (t *tunnel) cut() {
	if n := t.open.Load(); n > 0 {
		t.log.Warn("resetting the remaining connections", "connections", n)
	}
	t.kill(errStopped)
	for _, c := range t.list() {
		c.Abort(errStopped)
	}
}
