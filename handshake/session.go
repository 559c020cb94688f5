package handshake

import (
	"container/list"
	"strconv"
	"sync"
)

// A Session is what a client keeps in order to resume. It is opaque, and never
// changes.
type Session struct {
	ticket    string
	agreement string
	secret    *string // which fmt does not follow
}

// A SessionCache keeps a client's sessions. It must be safe for concurrent use.
type SessionCache interface {
	// Get returns the session last put under key, if it is still there.
	Get(key string) (s *Session, ok bool)
	// Put stores s under key; a nil s removes what is there.
	Put(key string, s *Session)
}

const defaultCacheSize = 64

// NewSessionCache returns a cache that keeps the n sessions most recently used,
// or 64 if n is not positive. A client has one for each key, name and address.
func NewSessionCache(n int) SessionCache {
	if n <= 0 {
		n = defaultCacheSize
	}
	return &lruCache{size: n, byKey: map[string]*list.Element{}}
}

type lruCache struct {
	size int

	mu    sync.Mutex
	byKey map[string]*list.Element // guarded by mu
	byUse list.List                // of lruEntry, latest first; guarded by mu
}

type lruEntry struct {
	key     string
	session *Session
}

func (c *lruCache) Get(key string) (*Session, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.byKey[key]
	if !ok {
		return nil, false
	}
	c.byUse.MoveToFront(e)
	return e.Value.(lruEntry).session, true
}

func (c *lruCache) Put(key string, s *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e, ok := c.byKey[key]; ok {
		c.remove(e)
	}
	if s != nil {
		c.byKey[key] = c.byUse.PushFront(lruEntry{key, s})
	}
	if len(c.byKey) > c.size {
		c.remove(c.byUse.Back())
	}
}

func (c *lruCache) remove(e *list.Element) {
	delete(c.byKey, c.byUse.Remove(e).(lruEntry).key)
}

func (m *Machine) cacheKey() string {
	return m.state.KeyID.String() + " " + strconv.Quote(m.cfg.ServerName) + " " + m.env.Address
}

func (m *Machine) loadSession() *Session {
	if !m.wantsTicket {
		return nil
	}
	if s, ok := m.cfg.SessionCache.Get(m.cacheKey()); ok && s != nil && s.secret != nil {
		return s
	}
	return nil
}

// storeSession ignores a ticket that was not asked for, or would not fit a hello.
func (m *Machine) storeSession(ticket []byte) {
	if m.wantsTicket && ticket != nil && len(ticket) <= maxTicketBytes {
		secret := string(m.resumption[:])
		m.cfg.SessionCache.Put(m.cacheKey(), &Session{string(ticket), m.state.Agreement, &secret})
	}
}

// forgetSession keeps a session that failed from failing the next handshake.
func (m *Machine) forgetSession() {
	if m.role == Client && m.state.Resumed {
		m.cfg.SessionCache.Put(m.cacheKey(), nil)
	}
}
