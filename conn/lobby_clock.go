package conn

import (
	"runtime"
	"time"
)

// A lobbyClock stands still while the process's goroutines queue for a processor.
// In that time a client's answer may lie unread, so it must not count as silence.
type lobbyClock struct {
	stoppedAt time.Time     // zero while it runs
	lost      time.Duration // in earlier stops
}

func (c *lobbyClock) now() time.Time {
	if c.stoppedAt.IsZero() {
		return time.Now().Add(-c.lost)
	}
	return c.stoppedAt.Add(-c.lost)
}

// yield goes to the back of the scheduler's queue, and stops the clock until it
// runs again. With a processor free, that takes no time. It needs l.mu, and
// releases it meanwhile.
func (l *lobby) yield() {
	l.clock.stoppedAt = time.Now()
	l.mu.Unlock()
	runtime.Gosched()
	l.mu.Lock()
	l.clock = lobbyClock{lost: l.clock.lost + time.Since(l.clock.stoppedAt)}
}

// waiting is the handshake's Env.Waiting. It adds up the time for which we wait
// for the client.
func (v *visitor) waiting(forPeer bool) {
	l := v.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if forPeer == v.awaited {
		return
	}
	now := l.clock.now()
	if v.awaited = forPeer; !forPeer {
		v.spent += now.Sub(v.awaitedAt)
		if v.frames++; v.stage == stranger || v.stage == helloUnread {
			l.move(v, checking, nil)
		}
		return
	}
	v.awaitedAt = now
	if v.timer == nil {
		v.timer = time.AfterFunc(l.timeout, v.checkTimeout)
	}
	switch {
	case v.stage == arriving || v.stage == checking:
		l.move(v, stranger, &l.strangers)
		l.signal() // strangers have a larger share
	case v.stage == placed && v.frames > 1: // a frame after the hello was genuine
		l.hear(v.group, now)
	}
}

// timeUsed returns how long the client has kept us waiting in all. It needs lobby.mu.
func (v *visitor) timeUsed(now time.Time) time.Duration {
	if v.awaited {
		return v.spent + now.Sub(v.awaitedAt)
	}
	return v.spent
}

// checkTimeout runs at the earliest moment at which the client's time can be up,
// so that no flight has to touch the timer.
func (v *visitor) checkTimeout() {
	l := v.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	switch left := l.timeout - v.timeUsed(l.clock.now()); {
	case v.stage >= ready:
	case !v.awaited || left > 0 && !l.clock.stoppedAt.IsZero():
		v.timer.Reset(max(left, patrolInterval))
	case left > 0:
		v.timer.Reset(left)
	default:
		v.cancel(ErrTimeout)
	}
}
