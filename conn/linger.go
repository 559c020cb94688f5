package conn

import (
	"net"
	"time"

	"github.com/neuralkx/neuralkx/internal/record"
)

const (
	// lingerTime is how long a closed Conn waits for its peer to close when all
	// that it sent is delivered. It also bounds the wait in Close.
	lingerTime = 4 * time.Second

	// stallTime is how long it waits for any progress while that is not known.
	stallTime = 5 * time.Minute

	// handOverTime is how long Close waits for another goroutine to finish what
	// should not block: a WriteTo, to learn that its writer has taken the last
	// bytes, and the sender, if the write deadline has left it no time.
	handOverTime = 25 * time.Millisecond

	// lingerInterval is how often it asks the system what is undelivered.
	lingerInterval = time.Second
)

// A linger is the time between the program's Close and that of the transport.
// Closing a socket with anything unread, or still to come, resets it, and that
// destroys our own data in flight. So the Conn goes on sending what it owes,
// and reads and drops what the peer sends. Conn.mu guards its fields.
type linger struct {
	awaited     bool   // Shutdown is waiting for the peer's receipt, however long that takes
	dataCame    bool   // the peer is still sending, and only a reset would stop it
	read        uint64 // what the program had read when it closed, for the Receipt
	begun       time.Duration
	progressed  time.Duration // when the peer last took any of our bytes
	undelivered int           // as the system last said
	timer       *time.Timer   // unless the linger was over at once
}

// beginClose does what Close and Shutdown have in common.
func (c *Conn) beginClose(awaited bool) error {
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	c.endStream()
	c.interrupt()
	c.awaitUntil(c.age()+handOverTime, func() bool { return c.in.handingOver == 0 })

	now := c.age()
	c.linger = &linger{awaited: awaited, begun: now, progressed: now}
	if !c.disclaimed {
		c.linger.read = c.in.count
	}
	if awaited {
		c.heartbeats.beginRead()
	}
	c.out.due |= receiptDue
	c.sendOwed()

	// The process may exit as soon as Close returns, and an End of the peer that
	// lay unread in the socket would then reset it.
	if c.socket().Valid() && !c.in.peerClosed() {
		c.poll()
		c.checkLinger()
	}
	if !c.released {
		c.linger.timer = time.AfterFunc(lingerInterval, c.lingerTick)
		go c.drain()
	}
	return nil
}

// interrupt frees the program's calls. Those inside the transport need a deadline,
// and if it has none, only closing it frees a Write.
func (c *Conn) interrupt() {
	c.changed.Broadcast()
	if c.in.holder == program && c.socket().Valid() {
		_ = c.raw.SetReadDeadline(longAgo) // fails only if the socket is closed
	}
	if c.out.holder == program && c.raw.SetWriteDeadline(longAgo) != nil {
		c.fail(net.ErrClosed)
	}
}

// drain reads until the peer has closed, and drops its data. It takes c.mu itself.
func (c *Conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.in.holder != nobody {
		c.changed.Wait()
	}
	c.in.holder = background
	defer c.endTurn(&c.in.turn)
	if !c.released {
		_ = c.raw.SetReadDeadline(time.Time{}) // without deadlines, there is none to clear
	}
	// Check before reading: a Read that Close interrupted may already have handled
	// the peer's End and Receipt.
	for c.checkLinger(); !c.released && !c.in.peerClosed(); c.checkLinger() {
		var err error
		c.unlocked(func() { err = c.dropData() })
		c.linger.dataCame = c.linger.dataCame || err == nil
	}
}

// dropData waits for a Data record, and drops it. It needs the reading turn, and
// not c.mu.
func (c *Conn) dropData() error {
	if err := c.receiveUntilData(record.Wait); err != nil {
		return err
	}
	if c.in.opened == 0 {
		if _, err := c.openData(nil); err != nil {
			return err
		}
	}
	c.in.opened = 0
	c.in.frames.Discard(len(c.in.frames.First()))
	return nil
}

// lingerTick takes c.mu itself.
func (c *Conn) lingerTick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delivered() // to note progress
	if c.checkLinger(); !c.released {
		c.linger.timer.Reset(lingerInterval)
	}
}

// checkLinger closes the transport if c is lingering and need no longer.
func (c *Conn) checkLinger() {
	l := c.linger
	if l == nil || c.released {
		return
	}
	now := c.age()
	overdue := now-l.begun >= lingerTime
	switch {
	case c.in.peerClosed() && !c.sending():
		c.release(net.Conn.Close)
	case c.out.holder == program && overdue: // the deadline did not free that Write
		c.release(abort)
	case c.out.err != nil && (overdue || !l.awaited): // Shutdown gives a receipt that has come time to be read
		c.release(abort)
	case l.awaited:
	case (l.dataCame || overdue && c.heartbeats == nil) && c.delivered():
		// With heartbeats the peer is sure to send again. What acknowledged our data
		// may be a proxy, which would drop the rest of it at the reset.
		c.release(net.Conn.Close)
	case now-l.progressed >= stallTime:
		c.release(abort)
	}
}

// delivered reports whether all that we sent is known to have reached the peer's
// system. Only a bare socket can tell.
func (c *Conn) delivered() bool {
	if !c.socket().Valid() {
		return false
	}
	n, known := c.socket().Undelivered()
	if n != c.linger.undelivered {
		c.linger.undelivered = n
		c.linger.progress(c)
	}
	return known && n == 0 && !c.sending()
}

// progress and stop do nothing before Close, when l is nil.
func (l *linger) progress(c *Conn) {
	if l != nil {
		l.progressed = c.age()
	}
}

func (l *linger) stop() {
	if l != nil && l.timer != nil {
		l.timer.Stop()
	}
}
