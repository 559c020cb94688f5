package conn

import (
	"container/heap"
	"encoding/binary"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/kdf"
)

const (
	// When all places are taken, a key with less than its fair share may borrow
	// from one spare for every placesPerSpare of them. So it is served at once,
	// and the honest burst of another key loses nobody.
	placesPerSpare = 8

	// maxSilence is how long all of a key's handshakes must be silent before they
	// lose places to a key that waits.
	maxSilence = time.Second
)

// A keyGroup is the visitors of one key that have a place or wait for one.
type keyGroup struct {
	id      authseed.KeyID
	places  int // held by those in running, and by those that are ready
	running line
	waiting line
	heard   time.Time // when one of its clients last answered
	dead    int       // handshakes evicted for their own silence since then
	trial   time.Time // when its trial began, if it is on one; see nextToGo
	index   int       // in lobby.queue, while waiting is not empty
}

// replayGroup stands in for the key of a hello whose handshake has failed before. Anyone
// can record hellos, and those must not use up the share of the key's holders.
var replayGroup authseed.KeyID

// request asks for a place for v. If v must wait, it returns a channel that is
// closed when v has one.
func (l *lobby) request(v *visitor, key authseed.KeyID, hello kdf.Hash) (turn <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.stage == evicted {
		return nil, ErrEvicted
	}
	if _, ok := l.pending[hello]; ok {
		return nil, ErrReplay
	}
	l.pending[hello] = struct{}{}
	if l.abandoned.has(hello) {
		key = replayGroup
	}
	g := l.groups[key]
	if g == nil {
		g = &keyGroup{id: key}
		l.groups[key] = g
	}
	l.requests++
	v.hello, v.group, v.number = hello, g, l.requests
	if l.move(v, queued, &g.waiting); g.waiting.len == 1 {
		heap.Push(&l.queue, g)
	}
	if l.grant(); v.stage == queued {
		v.turn = make(chan struct{})
	}
	return v.turn, nil
}

// hear notes that a client of g has answered. It needs l.mu.
func (l *lobby) hear(g *keyGroup, now time.Time) {
	l.dead -= g.dead
	g.heard, g.dead, g.trial = now, 0, time.Time{}
}

// taken returns the number of places in use. It needs l.mu.
func (l *lobby) taken() int { return l.population[placed] + l.population[ready] }

// belowFairShare reports whether g, with one more place, would still have fewer
// than the other keys have on average. It needs l.mu.
func (l *lobby) belowFairShare(g *keyGroup) bool {
	others := l.holders - min(g.places, 1)
	return l.taken()-g.places > (g.places+1)*others
}

// grant gives out what places there are, each to the key that has the fewest.
// It needs l.mu.
func (l *lobby) grant() {
	spares := max(l.places/placesPerSpare, 1)
	for len(l.queue) > 0 {
		g := l.queue[0]
		if borrowed := l.taken() - l.places; borrowed >= spares || borrowed >= 0 && !l.belowFairShare(g) {
			return
		}
		v := g.waiting.first
		l.move(v, placed, &g.running)
		if g.places++; g.places == 1 {
			l.holders++
		}
		l.requeue(g)
		if v.turn != nil {
			close(v.turn)
		}
	}
}

// requeue restores the queue's order after a change to g, which is in it. It needs l.mu.
func (l *lobby) requeue(g *keyGroup) {
	if g.waiting.len == 0 {
		heap.Remove(&l.queue, g.index)
	} else {
		heap.Fix(&l.queue, g.index)
	}
}

// withdraw moves v to one of the last two stages, and passes on its place or its
// turn. It needs l.mu.
func (l *lobby) withdraw(v *visitor, to stage) {
	from, g := v.stage, v.group
	if l.move(v, to, nil); g == nil {
		return
	}
	v.group = nil
	delete(l.pending, v.hello)
	if from != ready {
		l.abandoned.add(v.hello)
	}
	if from != queued {
		if g.places--; g.places == 0 {
			l.holders--
		}
	}
	if from == queued || g.waiting.len > 0 {
		l.requeue(g)
	}
	if g.places == 0 && g.waiting.len == 0 {
		l.dead -= g.dead
		delete(l.groups, g.id)
	}
	l.grant()
}

// displaceStalled evicts stalled handshakes for keys that wait with less than
// their fair share. It needs l.mu.
func (l *lobby) displaceStalled() {
	if len(l.queue) == 0 || !l.belowFairShare(l.queue[0]) {
		return
	}
	// Only a key with several places can lose one. Thousands of other keys may
	// wait, and must not be searched again for each eviction.
	large := l.groupsWith(2)
	for now := l.clock.now(); len(l.queue) > 0 && l.belowFairShare(l.queue[0]); {
		v := l.largestStalled(large, now, max(l.queue[0].places+2, l.places/len(l.groups)+1))
		if v == nil {
			return
		}
		l.evict(v)
	}
}

// groupsWith returns the groups that have at least so many places. It needs l.mu.
func (l *lobby) groupsWith(places int) (groups []*keyGroup) {
	for _, g := range l.groups {
		if g.places >= places {
			groups = append(groups, g)
		}
	}
	return groups
}

// largestStalled returns the stalled handshake of the group with the most places,
// and at least minPlaces, or nil. It needs l.mu.
func (l *lobby) largestStalled(groups []*keyGroup, now time.Time, minPlaces int) (found *visitor) {
	for _, g := range groups {
		if g.places < minPlaces {
			continue
		}
		if v := l.stalled(g, now, maxSilence); v != nil {
			found, minPlaces = v, g.places+1
		}
	}
	return found
}

// stalled returns g's oldest handshake that waits for its client, if its silence
// has reached limit, or if it has used both limit and half its timeout. Otherwise
// it returns nil. It needs l.mu.
func (l *lobby) stalled(g *keyGroup, now time.Time, limit time.Duration) *visitor {
	v := g.running.first
	for v != nil && !v.awaited {
		v = v.next
	}
	if v != nil && (v.silence(now) >= limit || v.timeUsed(now) >= max(l.timeout/2, limit)) {
		return v
	}
	return nil
}

// silence returns how long we have waited for v without an answer from it or any
// other client of its key. In a burst that is merely slow, some client always
// answers. It needs lobby.mu.
func (v *visitor) silence(now time.Time) time.Duration {
	return min(now.Sub(v.group.heard), now.Sub(v.awaitedAt))
}

// A groupQueue is a heap of the groups in which somebody waits. The first has the
// fewest places and, among those, has waited longest.
type groupQueue []*keyGroup

func (q groupQueue) Len() int { return len(q) }

func (q groupQueue) Less(i, j int) bool {
	if q[i].places != q[j].places {
		return q[i].places < q[j].places
	}
	return q[i].waiting.first.number < q[j].waiting.first.number
}

func (q groupQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *groupQueue) Push(x any) {
	g := x.(*keyGroup)
	g.index = len(*q)
	*q = append(*q, g)
}

func (q *groupQueue) Pop() any {
	last := len(*q) - 1
	g := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return g
}

// helloMemory remembers the last helloGeneration hellos or more, and at most
// twice as many, by the first eight bytes of their hashes.
type helloMemory struct{ recent, older map[uint64]struct{} }

const helloGeneration = 1 << 15

func (m *helloMemory) add(hello kdf.Hash) {
	if m.recent == nil || len(m.recent) == helloGeneration {
		m.older, m.recent = m.recent, map[uint64]struct{}{}
	}
	m.recent[binary.LittleEndian.Uint64(hello[:])] = struct{}{}
}

func (m *helloMemory) has(hello kdf.Hash) bool {
	short := binary.LittleEndian.Uint64(hello[:])
	_, recent := m.recent[short]
	_, older := m.older[short]
	return recent || older
}
