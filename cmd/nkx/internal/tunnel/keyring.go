package tunnel

import (
	"context"
	"errors"
	"sync"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

var errKeyRemoved = errors.New("its key was removed from the key file")

// A keyring holds the keys of the latest good key file.
type keyring struct {
	ctx context.Context // the parent of every lease

	mu     sync.RWMutex
	first  *lease                    // guarded by mu
	leases map[authseed.KeyID]*lease // guarded by mu
}

// A lease is a key, with a context that ends when the key is removed. Every
// connection runs under the lease of its key.
type lease struct {
	key    authseed.Key
	ctx    context.Context
	revoke context.CancelCauseFunc
}

// replace installs keys, at least one, and returns how many it revoked.
func (r *keyring) replace(keys []authseed.Key) (removed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	leases := make(map[authseed.KeyID]*lease, len(keys))
	for _, key := range keys {
		if kept := r.leases[key.ID()]; kept != nil {
			leases[key.ID()] = kept
		} else if leases[key.ID()] == nil {
			ctx, revoke := context.WithCancelCause(r.ctx)
			leases[key.ID()] = &lease{key, ctx, revoke}
		}
	}
	for id, old := range r.leases {
		if leases[id] == nil {
			old.revoke(errKeyRemoved)
			removed++
		}
	}
	r.first, r.leases = leases[keys[0].ID()], leases
	return removed
}

// current returns the lease that a client dials with.
func (r *keyring) current() *lease {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.first
}

// find returns nil for a key that is not, or no longer, in the file.
func (r *keyring) find(id authseed.KeyID) *lease {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.leases[id]
}

func (r *keyring) getKey(_ context.Context, id authseed.KeyID) (authseed.Key, error) {
	if l := r.find(id); l != nil {
		return l.key, nil
	}
	return authseed.Key{}, conn.ErrUnknownKey
}
