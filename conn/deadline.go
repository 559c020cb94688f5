package conn

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"
)

// epoch lets an int64 hold a time on the monotonic clock.
var epoch = time.Now()

// A writeDeadline mirrors the transport's, so that nothing is sealed past it,
// and so that records which it held up are sent when it moves. It changes only
// under Conn.mu.
type writeDeadline struct {
	at      atomic.Int64 // nanoseconds after epoch; 0 for none
	changes atomic.Uint64
	stalled bool // records are owed, and nobody is sending them
}

func (d *writeDeadline) set(t time.Time) {
	var at time.Duration
	if !t.IsZero() {
		at = cmp.Or(t.Sub(epoch), -1)
	}
	d.at.Store(int64(at))
	d.changes.Add(1)
}

func (d *writeDeadline) passed() bool {
	at := d.at.Load()
	return at != 0 && int64(time.Since(epoch)) >= at
}

// SetDeadline sets both the read and the write deadline.
func (c *Conn) SetDeadline(t time.Time) error {
	return c.setWriteDeadline(t, c.raw.SetDeadline)
}

// SetReadDeadline sets the deadline of present and future reads. One that times
// out loses nothing.
func (c *Conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	return c.raw.SetReadDeadline(t)
}

// SetWriteDeadline sets the deadline of present and future writes. See
// [Conn.Write] for one that times out.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	return c.setWriteDeadline(t, c.raw.SetWriteDeadline)
}

func (c *Conn) setWriteDeadline(t time.Time, set func(time.Time) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed.Load() {
		return net.ErrClosed
	}
	if err := set(t); err != nil {
		return err
	}
	c.deadline.set(t)
	c.resume()
	return nil
}

// stall notes that a deadline held up records. It may have moved since the
// write began, when it had seen that many changes.
func (c *Conn) stall(changes uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline.stalled = true
	if c.deadline.changes.Load() != changes {
		c.resume()
	}
}

// resume sends stalled records in the background, if the deadline now allows.
// It needs c.mu.
func (c *Conn) resume() {
	if !c.deadline.stalled || c.deadline.passed() {
		return
	}
	c.deadline.stalled = false
	go func() {
		c.out.Lock()
		defer c.out.Unlock()
		_ = c.readyToSeal() // a failure stays in c.out.err, for the next Write
	}()
}
