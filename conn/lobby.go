package conn

import (
	"container/list"
	"context"
	"net"
	"sync"
	"time"
)

const (
	defaultMaxPending = 2048

	// gracePerPlace, times the places in the lobby, is how long a visitor is
	// safe from eviction: a quarter of a second by default. Without that, the
	// honest clients of one burst would evict each other. With it, a full lobby
	// still takes in 8,192 newcomers a second.
	gracePerPlace = time.Second / 8192
)

// A lobby holds a listener's connections until Accept gives them out. It has
// that many places for strangers, who are not yet authenticated and can be
// evicted. It admits nobody while as many members, who are, wait too.
type lobby struct {
	places  int
	grace   time.Duration
	changed chan struct{} // a place may have become free

	mu        sync.Mutex
	strangers list.List // of *visitor, by their last progress; guarded by mu
	members   int       // guarded by mu
}

type visitor struct {
	raw    net.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc

	// Guarded by lobby.mu.
	place  *list.Element // while a stranger
	since  time.Time     // of its last progress
	member bool
}

func newLobby(places int) *lobby {
	return &lobby{places: places, grace: time.Duration(min(places, 1<<16)) * gracePerPlace, changed: make(chan struct{}, 1)}
}

// enter waits for a place for raw. If ctx ends first, it closes raw and returns
// nil. One goroutine calls it.
func (l *lobby) enter(ctx context.Context, raw net.Conn) *visitor {
	v := &visitor{raw: raw}
	v.ctx, v.cancel = context.WithCancelCause(ctx)
	for {
		l.mu.Lock()
		var retry <-chan time.Time
		switch {
		case l.members >= l.places:
		case l.strangers.Len() < l.places:
			v.place, v.since = l.strangers.PushBack(v), time.Now()
			l.mu.Unlock()
			return v
		default:
			retry = time.After(l.graceLeft())
		}
		l.mu.Unlock()

		select {
		case <-retry:
			l.evictStale()
		case <-l.changed:
		case <-ctx.Done():
			raw.Close()
			return nil
		}
	}
}

// graceLeft is that of the oldest stranger, who must exist. It needs l.mu.
func (l *lobby) graceLeft() time.Duration {
	return l.grace - time.Since(l.strangers.Front().Value.(*visitor).since)
}

// evictStale drops the oldest stranger, if its grace is over.
func (l *lobby) evictStale() bool {
	l.mu.Lock()
	if l.strangers.Len() == 0 || l.graceLeft() > 0 {
		l.mu.Unlock()
		return false
	}
	v := l.strangers.Front().Value.(*visitor)
	l.vacate(v)
	v.cancel(ErrEvicted)
	l.mu.Unlock()
	v.raw.Close() // here, so that the descriptor is free on return
	return true
}

// advance notes a stranger's progress.
func (l *lobby) advance(v *visitor, authenticated bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case v.place == nil: // evicted
	case authenticated:
		l.vacate(v)
		v.member = true
		l.members++
	default:
		v.since = time.Now()
		l.strangers.MoveToBack(v.place)
	}
}

func (l *lobby) leave(v *visitor) {
	v.cancel(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.vacate(v)
}

// vacate frees whatever place v has. It needs l.mu.
func (l *lobby) vacate(v *visitor) {
	if v.place != nil {
		l.strangers.Remove(v.place)
	}
	if v.member {
		l.members--
	}
	v.place, v.member = nil, false
	select {
	case l.changed <- struct{}{}:
	default:
	}
}
