package authseed

import (
	"maps"
	"slices"
	"sync"
)

// A Holder is something that a key authenticated and that must end when the key
// is revoked, such as a connection. Package conn makes its own holders. A Holder
// must be comparable, as a pointer is.
type Holder interface {
	// Revoke ends the holder's use of the key. It must not block for long. It
	// may call the ring, and may come just after a concurrent Release.
	Revoke()
}

// Hold registers h under a key, or returns false if the key is not in the ring.
// Unless h is released first, the Remove, Replace or Reload that drops the key
// calls h.Revoke once before it returns. Holding twice is like holding once.
func (r *Keyring) Hold(id KeyID, h Holder) bool {
	// A change drops a key from the table before it takes the key's holders. So
	// under this lock either the key is gone, or the change will find h.
	r.holds.mu.Lock()
	defer r.holds.mu.Unlock()
	if _, ok := r.Lookup(id); !ok {
		return false
	}
	if r.holds.byKey == nil {
		r.holds.byKey = map[KeyID]holderSet{}
	}
	r.holds.byKey[id] = r.holds.byKey[id].with(h)
	return true
}

// Release undoes [Keyring.Hold]. It does nothing if h does not hold the key.
func (r *Keyring) Release(id KeyID, h Holder) {
	r.holds.mu.Lock()
	defer r.holds.mu.Unlock()
	if set := r.holds.byKey[id].without(h); set.one == nil && len(set.more) == 0 {
		delete(r.holds.byKey, id)
	} else {
		r.holds.byKey[id] = set
	}
}

// Holders returns the present holders of a key, in no particular order.
func (r *Keyring) Holders(id KeyID) []Holder {
	r.holds.mu.Lock()
	defer r.holds.mu.Unlock()
	return r.holds.byKey[id].list()
}

// holds records the holders of a ring's keys. A key without any costs nothing.
type holds struct {
	mu    sync.Mutex
	byKey map[KeyID]holderSet // guarded by mu
}

// take removes and returns the holders of a key.
func (hs *holds) take(id KeyID) []Holder {
	hs.mu.Lock()
	set := hs.byKey[id]
	delete(hs.byKey, id)
	hs.mu.Unlock()
	return set.list()
}

func revoke(holders []Holder) {
	for _, h := range holders {
		h.Revoke()
	}
}

// A holderSet keeps one holder outside its map, so that a key with a single
// connection allocates nothing.
type holderSet struct {
	one  Holder // may be nil; never also in more
	more map[Holder]struct{}
}

func (s holderSet) with(h Holder) holderSet {
	switch _, inMore := s.more[h]; {
	case inMore || s.one == h:
	case s.one == nil:
		s.one = h
	case s.more == nil:
		s.more = map[Holder]struct{}{h: {}}
	default:
		s.more[h] = struct{}{}
	}
	return s
}

func (s holderSet) without(h Holder) holderSet {
	if s.one == h {
		s.one = nil
	} else {
		delete(s.more, h)
	}
	return s
}

func (s holderSet) list() []Holder {
	list := slices.Collect(maps.Keys(s.more))
	if s.one != nil {
		list = append(list, s.one)
	}
	return list
}
