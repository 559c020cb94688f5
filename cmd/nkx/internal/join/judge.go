package join

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/neuralkx/neuralkx/conn"
)

const (
	// watchEvery is how often a join looks for failures that no read would
	// report: after a direction's end, or while it is stuck in a write.
	watchEvery = 250 * time.Millisecond

	// firstPoll is the first pause while the local side takes the last of the
	// output. It doubles up to watchEvery.
	firstPoll = time.Millisecond

	// lastWordsTime is how long data from a side that has failed may make no
	// progress before it is given up. It often explains the failure.
	lastWordsTime = 2 * time.Second

	// inputGrace is how long a terminus has to end its input, once the peer has
	// closed.
	inputGrace = time.Second

	// farewellTime bounds the wait for a receipt when nothing was sent.
	farewellTime = 5 * time.Second

	// disclaimTime bounds it after the local side has failed. Meanwhile the peer's
	// data is dropped, and a peer that only writes would never learn of that.
	disclaimTime = 30 * time.Second
)

// A peerWatch is a call of Wait on the channel, and its result.
type peerWatch struct {
	cancel context.CancelFunc // nil unless the call is under way
	gone   bool               // the peer has closed or failed
	err    error              // nil if it closed with a receipt for everything
}

// broken reports a failure after which the peer's unread data is not worth a
// long wait. A peer that closed in good order may have left a whole stream. So
// may one whose reset came after its FIN, which the system reports as EPIPE.
func (p peerWatch) broken() bool {
	if errors.Is(p.err, conn.ErrSilent) {
		return true
	}
	errno, ok := errors.AsType[syscall.Errno](p.err)
	return ok && errno != syscall.EPIPE
}

// judge returns how to end the join, or nil if it goes on. It needs the lock.
func (j *Join) judge() *ending {
	switch {
	case j.aborted != nil:
		return &ending{j.aborted, abort}
	case errors.Is(j.peer.err, conn.ErrRevoked):
		return &ending{j.peer.err, abort}
	case j.up.idle() && j.down.idle():
		return nil // a read will report whatever happens
	}
	var e *ending
	if j.Terminus {
		e = j.judgeTerminus()
	} else {
		e = j.judgeRelay(j.Local.Status())
	}
	switch {
	case e != nil:
	case j.up.state == ended && j.down.state == ended && j.poll < watchEvery:
		j.poll = max(firstPoll, 2*j.poll)
		j.setTimer(j.poll)
	case !j.ticking:
		j.setTimer(watchEvery)
	}
	return e
}

// idle reports whether the direction is waiting in a read.
func (d direction) idle() bool { return d.state == copying && !d.writing }

// judgeTerminus lets the output take as long as it likes.
func (j *Join) judgeTerminus() *ending {
	switch {
	case j.down.state == refused:
		return &ending{j.down.err, abort}
	case j.down.state == copying:
		return nil
	case j.up.state == ended:
		return &ending{nil, vouch}
	case j.up.state == refused:
		return &ending{cmp.Or(j.peer.err, j.up.err), vouchAndGo}
	case j.peer.err != nil && j.Sent() > 0:
		return &ending{j.peer.err, vouchAndGo}
	case j.peer.gone && j.overdue(inputGrace, 0):
		return &ending{ErrInputLeft, vouchAndGo}
	}
	return nil
}

// judgeRelay holds a failure back while data from before it still moves, since
// a reset would destroy that data.
func (j *Join) judgeRelay(local Status) *ending {
	localErr := j.down.err
	if local.Err != nil {
		localErr = LocalError{local.Err}
	}
	if j.up.state == ended {
		switch {
		case localErr != nil:
			return &ending{localErr, disclaim}
		case local.Queued == 0 && (j.down.state == ended || j.down.idle() && j.departed):
			return &ending{nil, vouch}
		}
	}

	peerErr := cmp.Or(j.peer.err, j.up.err)
	if peerErr != nil && j.down.state == ended && local.Queued == 0 {
		return &ending{peerErr, abort}
	}

	// A side that ended its stream and only then failed is owed any time that
	// its reader needs. Otherwise the stream is incomplete anyway, or a writer
	// is left waiting that may never turn to reading.
	hopeless := local.Err != nil && !local.Whole || j.peer.broken() || j.up.state == refused || j.down.state == refused
	if hopeless && j.overdue(lastWordsTime, local.Queued) {
		return &ending{cmp.Or(localErr, peerErr), abort}
	}
	return nil
}

// overdue reports whether d has passed without progress since its first call.
func (j *Join) overdue(d time.Duration, queued int) bool {
	if moved := j.Sent() + j.Received() - int64(queued); j.trouble.IsZero() || moved != j.moved {
		j.trouble, j.moved = time.Now(), moved
	}
	return time.Since(j.trouble) >= d
}

func (j *Join) setTimer(d time.Duration) {
	j.ticking = true
	if j.timer == nil {
		j.timer = time.AfterFunc(d, j.tick)
	} else {
		j.timer.Reset(d)
	}
}

func (j *Join) tick() {
	j.update(func() {
		j.ticking = false
		if j.finished {
			return
		}
		if j.up.state == ended && j.down.state == copying {
			j.departed = j.Local.Departed()
		}
		received := j.Received()
		stuck := j.down.writing && received == j.receivedAtTick
		j.receivedAtTick = received
		j.watchPeer(stuck || j.down.state != copying)
	})
}

// watchPeer starts or stops the call of Wait.
func (j *Join) watchPeer(wanted bool) {
	switch {
	case !wanted && j.peer.cancel != nil:
		j.peer.cancel()
		j.peer.cancel = nil
	case wanted && j.peer.cancel == nil && !j.peer.gone:
		ctx, cancel := context.WithCancel(context.Background())
		j.peer.cancel = cancel
		go func() {
			defer cancel()
			if err := j.Channel.Wait(ctx); ctx.Err() == nil {
				j.update(func() { j.peer.gone, j.peer.err = true, err })
			}
		}()
	}
}

func (j *Join) stopWatching() {
	j.watchPeer(false)
	if j.timer != nil {
		j.timer.Stop()
	}
}
