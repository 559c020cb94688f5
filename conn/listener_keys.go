package conn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
)

const (
	// maxLookups bounds the calls of GetKey that have not returned.
	maxLookups = 1024

	// A look-up, with its wait for a turn, may take lookupTimeouts times
	// HandshakeTimeout, or minLookupTime if that is longer.
	lookupTimeouts = 3
	minLookupTime  = 3 * time.Second

	// slowLookup is when it becomes worth a goroutine to notice a client that
	// gives up.
	slowLookup = 20 * time.Millisecond
)

var errLookupTimeout = fmt.Errorf("%w: GetKey did not answer", ErrTimeout)

// A keyFinder finds the keys of a listener that are not in Config.Keyring. The
// handshake takes them for answers of GetKey, and so does not register their
// connections with any ring.
type keyFinder struct {
	fixed  *authseed.Keyring // Config.Keys
	getKey func(context.Context, authseed.KeyID) (authseed.Key, error)
	turns  chan struct{} // a token for each call of getKey that has not returned
}

type foundKey struct {
	key authseed.Key
	err error
}

func newKeyFinder(cfg *Config) *keyFinder {
	return &keyFinder{authseed.NewKeyring(cfg.Keys...), cfg.GetKey, make(chan struct{}, maxLookups)}
}

// find needs a context that derives from a visitor.
func (f *keyFinder) find(ctx context.Context, id authseed.KeyID) (authseed.Key, error) {
	if entry, ok := f.fixed.Lookup(id); ok {
		return entry.Key, nil
	}
	if f.getKey == nil {
		return authseed.Key{}, ErrUnknownKey
	}
	v := visitorOf(ctx)
	v.lobby.beginLookup(v)
	found := f.await(ctx, v, id)
	v.lobby.endLookup(v, found.err == nil)
	return found.key, found.err
}

// await runs GetKey in a goroutine of its own, so that the handshake can end
// even if GetKey does not.
func (f *keyFinder) await(ctx context.Context, v *visitor, id authseed.KeyID) foundKey {
	answer, turns := make(chan foundKey, 1), f.turns
	timer, slow := time.NewTimer(slowLookup), false
	defer timer.Stop()
	for {
		select {
		case turns <- struct{}{}:
			turns = nil
			go f.call(ctx, id, answer)
		case found := <-answer:
			return found
		case <-timer.C:
			if slow {
				v.cancel(errLookupTimeout)
				return foundKey{err: errLookupTimeout}
			}
			slow = true
			v.watch()
			timer.Reset(max(lookupTimeouts*v.lobby.timeout, v.lobby.timeout, minLookupTime) - slowLookup) // the product may overflow
		case <-ctx.Done():
			return foundKey{err: context.Cause(ctx)}
		}
	}
}

var errLookupExited = errors.New("GetKey ended its goroutine")

func (f *keyFinder) call(ctx context.Context, id authseed.KeyID, answer chan<- foundKey) {
	found := foundKey{err: errLookupExited}
	defer func() {
		if p := recover(); p != nil {
			found.err = fmt.Errorf("GetKey panicked: %v", p)
		}
		<-f.turns
		answer <- found
	}()
	found.key, found.err = f.getKey(ctx, id)
}
