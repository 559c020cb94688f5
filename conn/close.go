package conn

import (
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lingerTime bounds everything that Close sets going.
	lingerTime = 4 * time.Second

	// maxDrainBytes is more than TCP has in flight, so a peer that sends more
	// after our Close is not about to stop.
	maxDrainBytes = 16 << 20

	// inFlightBytes fit TCP's first window, so they have left when Write returns.
	inFlightBytes = 4 << 10
)

// Close ends the stream, so that the peer reads [io.EOF] after all the data,
// and frees blocked calls with [net.ErrClosed]. If it interrupts a Write, or
// the connection has failed, the peer sees a cut stream instead.
//
// Close does not wait for the peer's answer. It waits only while the socket has
// no room for the end of the stream, and reports it if none comes within 4
// seconds; to wait longer, call CloseWrite first. The transport is closed once
// the peer has closed too, and in any case after those 4 seconds. On a net.Pipe,
// and after a Write has timed out, Close leaves even that wait to the background
// and reports nothing.
//
// As with TCP, whatever the peer sends after this process has exited resets the
// connection, and destroys data not yet delivered. To be sure that it arrived,
// call CloseWrite and read until io.EOF.
func (c *Conn) Close() error {
	if !c.markClosed() {
		return net.ErrClosed
	}
	l := newLinger(c.raw)
	if !takeOver(&c.out.Mutex, c.raw.SetWriteDeadline) {
		l.end()
		return nil
	}
	if c.unfinished.Load() > 0 || c.out.err != nil || c.broken() != nil {
		l.end()
		return c.out.lost
	}

	drained := make(chan struct{})
	drain := func() {
		if takeOver(&c.in.Mutex, c.raw.SetReadDeadline) {
			c.in.drain()
		}
		close(drained)
		l.done()
	}
	if c.readEnd.Load() != nil {
		drain() // nothing is left to wait for
	} else {
		go drain()
	}

	// A pipe has no room until the peer reads, and cannot outlive the process.
	// A caller whose Write has timed out does not want to wait again.
	if addr := c.raw.LocalAddr(); addr != nil && addr.Network() == "pipe" || len(c.out.unsent) > 0 && c.deadline.passed() {
		sent := make(chan error, 1)
		go func() { sent <- c.sendEnd(l) }()
		return briefly(sent)
	}
	err := c.sendEnd(l)
	if c.out.total > inFlightBytes {
		briefly(drained) // should the process exit now, an End that has come is read
	}
	return err
}

// briefly waits for a goroutine long enough for it to do what needs no waiting.
func briefly[T any](result <-chan T) (v T) {
	select {
	case v = <-result:
	case <-time.After(time.Millisecond):
	}
	return v
}

// Abort closes the transport at once, without ending the stream: unless
// CloseWrite came first, the peer reads [io.ErrUnexpectedEOF]. Use it when what
// was sent is incomplete.
func (c *Conn) Abort() error {
	if !c.markClosed() {
		return net.ErrClosed
	}
	return c.raw.Close()
}

func (c *Conn) markClosed() (first bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed.Swap(true)
}

// takeOver interrupts the call, if any, that holds one direction's lock. Later
// calls see Conn.closed and touch nothing, so the direction is then ours. It
// fails if the transport has no deadlines with which to interrupt.
func takeOver(lock *sync.Mutex, setDeadline func(time.Time) error) bool {
	if !lock.TryLock() {
		if setDeadline(time.Unix(1, 0)) != nil {
			return false
		}
		lock.Lock()
	}
	lock.Unlock()
	_ = setDeadline(time.Time{}) // without deadlines, there is none to clear
	return true
}

// sendEnd reports only what the peer could still have wanted.
func (c *Conn) sendEnd(l *linger) error {
	owedData := len(c.out.unsent) > 0
	err := c.out.flush(c.raw)
	if err == nil && !c.out.ended {
		owedData = false
		c.out.sealEnd()
		err = c.out.flush(c.raw)
	}
	if err == nil {
		l.done()
		return nil
	}
	if expired := l.end(); expired {
		return fmt.Errorf("neuralkx: the peer took no data for %v, and will see a cut stream: %w", lingerTime, os.ErrDeadlineExceeded)
	} else if owedData {
		return err
	}
	return nil
}

// drain reads up to the peer's End. Closing a TCP socket with anything unread,
// or still to come, resets it, and that destroys our own data in flight.
func (in *inbound) drain() {
	for total := 0; total < maxDrainBytes; {
		frame, err := in.await()
		if err != nil {
			break
		}
		if in.opened == 0 {
			in.open(frame, nil)
		}
		in.take(in.opened)
		total += len(frame)
	}
	in.fail(net.ErrClosed)
}

// A linger closes the transport when both directions are done, or time is up.
type linger struct {
	raw   net.Conn
	timer *time.Timer
	parts atomic.Int32
}

func newLinger(raw net.Conn) *linger {
	l := &linger{raw: raw, timer: time.AfterFunc(lingerTime, func() { raw.Close() })}
	l.parts.Store(2)
	return l
}

func (l *linger) done() {
	if l.parts.Add(-1) == 0 {
		l.end()
	}
}

func (l *linger) end() (expired bool) {
	if !l.timer.Stop() {
		return true
	}
	l.raw.Close()
	return false
}
