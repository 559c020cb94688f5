package tunnel

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

// A standby is a channel that was opened before its connection came. Its caller
// is the end with the program (a client or hub), and its callee the end with the
// backend. Each direction begins with one byte, and then carries the connection.
//
// The caller's byte is the call, and data may follow it at once. Its value is how
// many more connections wait for a channel. The callee's byte is the answer, and
// its value means nothing. It goes with the first data, if there is any. An answer
// that comes before the call asks the caller to close the channel. The callee
// still serves a call that has crossed it, so that neither a stop nor a new key
// loses a connection.
const (
	directProtocol  = "nkx-direct/1"  // no such bytes; a server that chooses it takes standbys
	standbyProtocol = "nkx-standby/1" // from a client to a server
	agentProtocol   = "nkx-agent/1"   // from an agent to a hub
)

const (
	// The pause before replacing a standby that failed doubles from the first of
	// these to one of the others. A client works without its standbys, and an
	// agent does not.
	minStandbyPause = 50 * time.Millisecond
	maxAgentPause   = 2 * time.Second
	maxClientPause  = 30 * time.Second

	// goodLife is how long a standby must have lasted for its loss to be news,
	// and not one more refusal.
	goodLife = 2 * time.Second

	// crossingTime is how long a callee waits for a call after its early answer.
	crossingTime = 5 * time.Second

	// spareTime is how long an agent keeps a channel that it opened for a burst.
	spareTime = 10 * time.Second
)

var errNotHub = errors.New("the other end is not `nkx tunnel hub`")

// standbys is what a tunnel knows of its own.
type standbys struct {
	keepers atomic.Int64 // goroutines that each keep one open
	waiting atomic.Int64 // for a call
	offered atomic.Int64 // by an agent: being opened, or waiting
	reached atomic.Bool  // an agent's last attempt succeeded

	mu     sync.Mutex
	term   context.Context // guarded by mu; ends when those now open should go
	cancel context.CancelFunc
}

// renew ends the present term, and begins the next.
func (s *standbys) renew(parent context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil {
		s.cancel()
	}
	s.term, s.cancel = context.WithCancel(parent)
}

func (s *standbys) currentTerm() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

// An outcome is what became of one standby.
type outcome int

const (
	used outcome = iota
	lost
	unwanted // the server would refuse another
)

// keepStandbys makes sure that each of the tunnel's standbys has a goroutine,
// which calls hold again and again.
func (t *tunnel) keepStandbys(hold func(context.Context) outcome) {
	for n := &t.standbys.keepers; n.Load() < int64(t.spec.Standby); {
		if n.Add(1) > int64(t.spec.Standby) {
			n.Add(-1)
			return
		}
		t.tasks.Go(func() {
			defer n.Add(-1)
			t.keep(hold)
		})
	}
}

func (t *tunnel) keep(hold func(context.Context) outcome) {
	longest := maxClientPause
	if t.spec.Kind == Agent {
		longest = maxAgentPause
	}
	for pause := minStandbyPause; t.serving.Err() == nil; {
		term, began := t.standbys.currentTerm(), time.Now()
		switch result := hold(term); {
		case result == unwanted:
			return
		case result == used || term.Err() != nil || time.Since(began) > goodLife:
			pause = minStandbyPause
		default:
			socket.Pause(term, pause)
			pause = min(2*pause, longest)
		}
	}
}

// holdForProgram opens one standby of a client, and returns once it is gone.
func (t *tunnel) holdForProgram(term context.Context) outcome {
	c, err := t.dialChannel(term, standbyProtocol)
	if err != nil {
		t.log.Debug("cannot open a standby channel", "error", err.Error())
		if errors.Is(err, conn.ErrAuthentication) || errors.Is(err, errNoKey) {
			return unwanted
		}
		return lost
	}
	if c.State().Protocol != standbyProtocol { // another server has taken the address
		socket.Reset(c)
		return unwanted
	}
	s := t.pool.add(c)
	select {
	case result := <-s.gone:
		return result
	case <-term.Done():
		t.pool.drop(s)
		return lost
	}
}

// offerToHub opens one standby of an agent, and returns once it is gone.
func (t *tunnel) offerToHub(term context.Context) outcome {
	t.standbys.offered.Add(1)
	return t.offer(term)
}

// offer is offerToHub for a standby that is counted already.
func (t *tunnel) offer(term context.Context) outcome {
	var call *call
	c := t.dialHub(term)
	if c != nil {
		call = t.standBy(term, c)
	}
	t.standbys.offered.Add(-1)
	if call == nil {
		return lost
	}
	t.tasks.Go(func() { t.serveBackend(c, call.answer) })

	// A burst need not wait for the few standbys to be replaced in turn. One more
	// is about to be opened in place of c.
	for int(t.standbys.offered.Load())+1 < call.backlog && t.serving.Err() == nil {
		t.standbys.offered.Add(1)
		t.tasks.Go(func() {
			spare, cancel := context.WithTimeout(t.standbys.currentTerm(), t.spec.Sockets.Timeout+spareTime)
			defer cancel()
			t.offer(spare)
		})
	}
	return used
}

// dialHub returns a channel, or logs why it cannot.
func (t *tunnel) dialHub(ctx context.Context) *conn.Conn {
	c, err := t.dialChannel(ctx, agentProtocol)
	if err == nil && c.State().Protocol != agentProtocol {
		socket.Reset(c)
		t.count(report.Handshake)
		c, err = nil, errNotHub
	}
	hub := slog.String("hub", t.spec.Secure.String())
	if err == nil && !t.standbys.reached.Swap(true) {
		t.log.Info("connected to the hub", hub, t.ownKey())
	} else if err != nil && ctx.Err() == nil {
		t.standbys.reached.Store(false)
		t.log.Warn("cannot reach the hub", hub, t.ownKey(), report.Error(err))
	}
	return c
}

// A call is a connection that has come on a standby.
type call struct {
	backlog int    // how many more are waiting for a channel
	answer  []byte // unless it has been sent early
}

// standBy is the callee's side. It waits for the call, or else closes c and
// returns nil. When term ends, it asks the caller to close c.
func (t *tunnel) standBy(term context.Context, c *conn.Conn) *call {
	defer t.standbys.waiting.Add(-1)
	if t.standbys.waiting.Add(1) > int64(t.spec.MaxConnections) {
		// They hold descriptors too, so one too many is turned away at once.
		var cancel context.CancelFunc
		term, cancel = context.WithCancel(term)
		cancel()
	}
	t.metrics.Standby.Inc()
	defer t.metrics.Standby.Dec()
	defer context.AfterFunc(t.alive, func() { c.Abort() })()

	answer, answeredEarly := []byte{0}, make(chan struct{})
	withdraw := context.AfterFunc(term, func() {
		defer close(answeredEarly)
		_, _ = c.Write(answer) // a failure shows in the read
		c.SetReadDeadline(time.Now().Add(crossingTime))
	})
	var backlog [1]byte
	_, err := io.ReadFull(c, backlog[:])
	if !withdraw() {
		<-answeredEarly
		answer = nil
		c.SetReadDeadline(time.Time{})
	}
	if err != nil {
		socket.Reset(c)
		return nil
	}
	return &call{int(backlog[0]), answer}
}
