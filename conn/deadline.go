package conn

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"
)

// epoch lets an int64 hold a time on the monotonic clock.
var epoch = time.Now()

// century is as good as never, and cannot overflow.
const century = 100 * 365 * 24 * time.Hour

// A writeDeadline mirrors the transport's, so that nothing is sealed past it,
// and so that records which it held up are sent when it moves.
type writeDeadline struct {
	at      atomic.Int64 // nanoseconds after epoch; 0 for none
	changes atomic.Uint64
	stalled atomic.Bool // records are owed, and nobody is sending them
}

// set needs Conn.mu.
func (d *writeDeadline) set(t time.Time) {
	var at time.Duration
	if !t.IsZero() {
		// By way of now, since t may be on the wall clock, which can be set.
		now := time.Now()
		at = cmp.Or(now.Sub(epoch)+min(max(t.Sub(now), 0), century), -1)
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

// resume sends stalled records in the background, if the deadline now allows.
func (c *Conn) resume() {
	if c.deadline.stalled.Load() && !c.deadline.passed() && c.deadline.stalled.Swap(false) {
		go c.sendStalled()
	}
}

func (c *Conn) sendStalled() {
	c.out.Lock()
	defer c.out.Unlock()
	if c.closed.Load() || len(c.out.unsent) == 0 {
		return
	}
	changes, owed := c.deadline.changes.Load(), len(c.out.unsent)
	if c.out.flush(c.raw); len(c.out.unsent) > 0 {
		// Retrying only after progress or a change keeps this from spinning.
		c.deadline.stalled.Store(true)
		if len(c.out.unsent) < owed || c.deadline.changes.Load() != changes {
			c.resume()
		}
	}
	c.out.lost = c.out.err
}
