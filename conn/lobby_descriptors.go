package conn

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/neuralkx/neuralkx/internal/descriptors"
	"github.com/neuralkx/neuralkx/internal/socket"
)

const (
	// minShare visitors are always let in, so that a listener works to the
	// process's last descriptors, and a quiet one never counts them.
	minShare = 2

	// maxWaiting, with MaxPending, bounds the visitors' memory where descriptors
	// are plentiful.
	maxWaiting = 16384

	// helloGrace is how long a new connection is safe without a hello. An honest
	// client sends it at once, but it may be lost and sent again.
	helloGrace = time.Second

	// lookupGrace is how long GetKey must have given no key at all before those
	// who wait for it can be evicted.
	lookupGrace = 2 * time.Second

	// A count of the descriptors stands for censusSpacing times as long as it took.
	censusSpacing = 20
)

// process sums up all lobbies, since they draw on one limit.
var process struct{ lobbies, visitors atomic.Int64 }

// A census is the last count of the process's descriptors.
type census struct {
	limit  int
	others int // open, and no visitor's
	expiry time.Time
}

// share returns how many visitors the lobby may have. Those of all lobbies get
// two thirds of the descriptors that nothing else uses, so their share shrinks
// as authenticated connections, and what the program opens for them, grow. A
// lobby may use what the others leave, and can claim an equal part. It needs l.mu.
func (l *lobby) share(now time.Time) int {
	all := int(process.visitors.Load())
	if c := &l.census; !now.Before(c.expiry) {
		c.limit, c.others = descriptors.Limit(), max(descriptors.Open()-all, 0)
		c.expiry = now.Add(censusSpacing * time.Since(now))
	}
	common := (l.census.limit - l.census.others) / 3 * 2
	share := max(common-(all-l.visitors), common/int(max(process.lobbies.Load(), 1)), minShare)
	if share-maxWaiting > l.places {
		return l.places + maxWaiting
	}
	return share
}

// keepToShare evicts what it may of the visitors beyond the lobby's share, and
// reports whether the lobby is within it. It needs l.mu.
func (l *lobby) keepToShare() bool {
	if l.visitors <= minShare {
		return true
	}
	now := time.Now()
	share := l.share(now)
	for l.visitors-l.population[evicted] > share {
		v := l.expendable(now, share)
		if v == nil {
			break
		}
		l.evict(v)
	}
	return l.visitors <= share
}

// expendable returns the visitor whose descriptor goes first, or nil if all
// deserve to stay. Strangers and look-ups each keep a quarter of the share: so
// few are not what fills the lobby, and may be the stragglers of an honest
// burst. It needs l.mu.
func (l *lobby) expendable(now time.Time, share int) *visitor {
	if l.strangers.Len() > share/4 {
		return l.silentStranger(now)
	}
	if l.lookups.Len() > share/4 && now.Sub(l.keyFound) >= lookupGrace {
		if v := l.lookups.Front().Value.(*visitor); now.Sub(v.since) >= lookupGrace {
			return v
		}
	}
	// Clients of other keys may be in the backlog, behind those of a key that
	// stalls. That key's queue goes first, since no work has been spent on it.
	v := l.stalled(now, 2)
	if v != nil && v.group.waiting.Len() > 0 {
		return v.group.waiting.Back().Value.(*visitor)
	}
	return v
}

// silentStranger returns the oldest stranger whose grace is over, and who has
// sent nothing that we have yet to read. It needs l.mu.
func (l *lobby) silentStranger(now time.Time) *visitor {
	for e := l.strangers.Front(); e != nil; e = e.Next() {
		v := e.Value.(*visitor)
		age := now.Sub(v.since)
		if age < helloGrace && v.socket.Valid() {
			// Counting time in the backlog lets a backlog full of silent sockets
			// drain in one grace, however small the share.
			_ = v.socket.Control(func(fd uintptr) { age = socket.SinceSent(fd) })
		}
		if age < helloGrace {
			break
		}
		if unread, _ := v.peek(); !unread {
			return v
		}
	}
	return nil
}

// freeDescriptor evicts a stranger because accepting has failed, and waits for
// it to go. It reports false if there is none to evict.
func (l *lobby) freeDescriptor(ctx context.Context) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.silentStranger(time.Now())
	if v == nil {
		return false
	}
	for l.evict(v); v.stage != gone && ctx.Err() == nil; l.mu.Lock() {
		l.mu.Unlock()
		select {
		case <-l.changed:
		case <-ctx.Done():
		}
	}
	return true
}
