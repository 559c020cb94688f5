package tunnel

import (
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/join"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

// A pool is the caller's side of standby channels. It calls the oldest first, so
// that a hub's agents take turns.
type pool struct {
	gauge   prometheus.Gauge
	arrived chan struct{} // has a token when a waiter should look again
	closed  chan struct{}
	waiting atomic.Int64 // calls of await

	mu   sync.Mutex
	idle []*standby // guarded by mu
}

// A standby is a channel in a pool, or just taken from one.
type standby struct {
	channel  *conn.Conn
	opened   time.Time
	answered chan error   // the result of reading the answer, once it is called
	gone     chan outcome // why it left the pool
}

// slept reports whether this machine has been suspended since s was opened, which
// moves the wall clock alone. The peer may have given up on s meanwhile, and the
// heartbeats would take a while to show it.
func (s *standby) slept() bool {
	now := time.Now()
	return now.Round(0).Sub(s.opened.Round(0))-now.Sub(s.opened) > time.Second
}

func (p *pool) init(gauge prometheus.Gauge) {
	p.gauge, p.arrived, p.closed = gauge, make(chan struct{}, 1), make(chan struct{})
}

// add takes over c. It leaves the pool when it is called, fails or is answered
// early.
func (p *pool) add(c *conn.Conn) *standby {
	s := &standby{c, time.Now(), make(chan error, 1), make(chan outcome, 1)}
	p.gauge.Inc()
	p.mu.Lock()
	p.idle = append(p.idle, s)
	p.mu.Unlock()
	select {
	case <-p.closed:
		p.drop(s)
		return s
	default:
	}
	go func() {
		_, err := io.ReadFull(c, make([]byte, 1))
		p.drop(s)
		s.answered <- err
	}()
	p.wake()
	return s
}

// drop closes s if it is still in the pool.
func (p *pool) drop(s *standby) {
	p.mu.Lock()
	i := slices.Index(p.idle, s)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
	}
	p.mu.Unlock()
	if i >= 0 {
		p.gauge.Dec()
		socket.Reset(s.channel)
		s.gone <- lost
	}
}

// take returns nil if the pool is empty.
func (p *pool) take() *standby {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[0]
	if p.idle = slices.Delete(p.idle, 0, 1); len(p.idle) > 0 {
		p.wake()
	}
	p.gauge.Dec()
	return s
}

// call returns a standby for a connection, or nil. If the connection has data
// waiting, the call is left to go with that. Only a call that goes alone is ever
// tried on a second channel.
func (p *pool) call(dataWaits bool) (*conn.Conn, join.Prelude) {
	for s := p.take(); s != nil; s = p.take() {
		call, good := []byte{byte(min(max(p.waiting.Load()-1, 0), math.MaxUint8))}, !s.slept()
		if good && !dataWaits {
			_, err := s.channel.Write(call)
			call, good = nil, err == nil
		}
		if !good {
			socket.Reset(s.channel)
			s.gone <- lost
			continue
		}
		s.gone <- used
		return s.channel, join.Prelude{Preface: call, Heard: s.answered}
	}
	return nil, join.Prelude{}
}

// await is call, but waits for a standby to come.
func (p *pool) await(dataWaits bool, timeout time.Duration) (*conn.Conn, join.Prelude) {
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	for expired := time.After(timeout); ; {
		if c, prelude := p.call(dataWaits); c != nil {
			return c, prelude
		}
		select {
		case <-p.arrived:
			continue
		case <-expired:
		case <-p.closed:
		}
		return nil, join.Prelude{}
	}
}

func (p *pool) wake() {
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

func (p *pool) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle)
}

// flush closes the standbys that are in the pool now.
func (p *pool) flush() {
	p.mu.Lock()
	idle := slices.Clone(p.idle)
	p.mu.Unlock()
	for _, s := range idle {
		p.drop(s)
	}
}

// close closes the pool's standbys, and any that are added later.
func (p *pool) close() {
	close(p.closed)
	p.flush()
}
