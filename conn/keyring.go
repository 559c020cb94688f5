package conn

import (
	"io"

	"github.com/neuralkx/neuralkx/authseed"
)

// Connections returns the open connections that a key of r has authenticated,
// in either role and in no particular order.
func Connections(r *authseed.Keyring, id authseed.KeyID) []*Conn {
	var open []*Conn
	for _, h := range r.Holders(id) {
		if h, ok := h.(*keyHolder); ok && (*Conn)(h).isOpen() {
			open = append(open, (*Conn)(h))
		}
	}
	return open
}

// isOpen takes c.mu itself.
func (c *Conn) isOpen() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed && !c.released
}

// A keyHolder is a Conn as its keyring sees it, which keeps Revoke out of the
// methods of Conn.
type keyHolder Conn

func (h *keyHolder) Revoke() {
	c := (*Conn)(h)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(c.opError("read", io.ErrUnexpectedEOF, ErrRevoked))
}
