package conn

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// silentIntervals is how many of its intervals a peer may be silent.
	silentIntervals = 4

	// A peer may send spareHeartbeats, and heartbeatSlack for each interval.
	spareHeartbeats = 16
	heartbeatSlack  = 2
)

// heartbeats keep an idle connection alive, and end one whose peer has gone.
// Conn.mu guards the fields. The methods that Read and Write call accept a nil
// receiver, which is a connection without heartbeats.
type heartbeats struct {
	c         *Conn
	own, peer time.Duration // the intervals
	timer     *time.Timer
	next      time.Duration // when it should fire

	sent  time.Duration // when the transport last took bytes
	heard atomic.Int64  // when the silence began; the reader sets it without Conn.mu

	resting  bool // nobody was waiting for the peer at the last tick
	read     bool // a Read has returned since then
	watchers int  // calls of Wait
	received int64
}

func (c *Conn) startHeartbeats(own, peer time.Duration) {
	h := &heartbeats{c: c, own: own, peer: peer, next: min(own, peer)}
	c.heartbeats, c.in.frames.Heard = h, h.hear
	h.timer = time.AfterFunc(h.next, h.tick)
}

// hear starts the silence anew. It needs no lock.
func (h *heartbeats) hear() { h.heard.Store(int64(h.c.age())) }

// tick takes Conn.mu itself.
func (h *heartbeats) tick() {
	c := h.c
	c.mu.Lock()
	defer c.mu.Unlock()
	late := c.age()-h.next > h.peer/2
	untilSilent := h.judge(late)
	untilDue := h.beat()
	if !c.released {
		wait := min(untilSilent, untilDue, h.peer)
		h.next = c.age() + wait
		h.timer.Reset(wait)
	}
}

// beat sends a heartbeat if one is due, and returns the time until the next.
func (h *heartbeats) beat() time.Duration {
	c := h.c
	if idle := c.age() - h.sent; idle < h.own {
		return h.own - idle
	}
	if !c.closed && c.out.holder == nobody {
		if !c.owes() {
			c.out.due |= heartbeatDue
		}
		c.sendOwed()
	}
	return h.own
}

// judge ends the connection if the peer has been silent for too long, and
// otherwise returns how long it has left. A tick that is late, by half the peer's
// interval, spares the connection until the next.
func (h *heartbeats) judge(late bool) time.Duration {
	c := h.c
	// Shutdown waits for the peer. A linger after Close does not, and must outlast
	// an outage as TCP would.
	waiting := c.linger != nil && c.linger.awaited || !c.closed && (c.in.holder == program || h.read)
	h.read = false

	// A program that only writes still needs the peer's heartbeats and renewals
	// taken in. Once the peer's stream has ended, no Read waits any more, so a
	// blocked Write then counts as waiting for the peer.
	switch {
	case c.closed:
	case c.in.holder == background:
		// Wait or Write is polling, so we cannot look. Go on judging if the last
		// tick did, or each such meeting would start the silence anew.
		waiting = waiting || !h.resting
	case c.poll():
		writing := c.out.holder == program || c.out.waiting > 0
		waiting = waiting || h.watchers > 0 || c.in.ending != flowing && writing
	}
	if !waiting || c.in.peerClosed() {
		h.resting = true
		return h.peer
	}
	h.resume()

	// A server starts a round trip after its client, and the handshake took at least one.
	since := max(time.Duration(h.heard.Load()), c.HandshakeTime())
	left := since + silentIntervals*h.peer - c.age()
	switch {
	case left > 0:
		return left
	case late: // this process was held up, and its reader may not yet have seen what came
	default:
		c.fail(c.opError("read", io.ErrUnexpectedEOF, fmt.Errorf("%w for %v", ErrSilent, silentIntervals*h.peer)))
	}
	return h.peer
}

// resume ends a time in which the peer was not being judged.
func (h *heartbeats) resume() {
	if h.resting {
		h.resting = false
		h.hear()
	}
}

func (h *heartbeats) beginRead() {
	if h != nil {
		h.resume()
	}
}

// endRead counts data as a sign of life even if it came long ago, since a reader
// that is behind has not been waiting.
func (h *heartbeats) endRead(n int) {
	if h == nil {
		return
	}
	if h.read = true; n > 0 {
		h.hear()
	}
}

func (h *heartbeats) noteSent() {
	if h != nil {
		h.sent = h.c.age()
	}
}

func (h *heartbeats) watch(change int) {
	if h != nil {
		h.watchers += change
	}
}

// receive counts a heartbeat of the peer. They are limited over the connection's
// whole life, since any number may have queued while nobody read.
func (h *heartbeats) receive() error {
	if h == nil {
		return badRecord("a heartbeat came, though none were agreed")
	}
	// The wall clock also counts the time for which this machine was suspended. A
	// client has been sending since its last flight, however long that took to come.
	age := max(h.c.age(), time.Since(h.c.start.Round(0))) + h.c.HandshakeTime()
	if h.received++; h.received > spareHeartbeats+heartbeatSlack*int64(age/h.peer) {
		return badRecord("heartbeats come faster than the peer announced")
	}
	return nil
}

func (h *heartbeats) stop() {
	if h != nil {
		h.timer.Stop()
	}
}
