package tunnel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

const (
	// watchEvery is how often a half-closed connection is checked for a reset,
	// which no read can report after the end.
	watchEvery = 250 * time.Millisecond

	// lastWordsTime is how long the unread data of a side that refused a write
	// has to get through. It is often the message that explains the failure.
	lastWordsTime = time.Second
)

var errLateReset = plainError{errors.New("reset or timed out after its half-close")}

// A plainError is a failure of the plain side.
type plainError struct{ error }

func (e plainError) Error() string { return "plain side: " + e.error.Error() }

// A relay joins a plain connection to a channel. An end passes from one to the
// other as a half-close, and a failure resets both.
type relay struct {
	plain   socket.Conn
	channel *conn.Conn

	sent, received atomic.Int64 // over the channel
	shut           atomic.Bool  // we have half-closed plain

	writing  sync.Mutex // held during a write to plain
	writeErr error      // guarded by writing
}

// run returns once it has closed both connections. Plain must already be set to
// reset on close.
func (r *relay) run(ctx context.Context) error {
	socket.ResetOnClose(r.channel.NetConn(), true)
	err := r.copy(ctx)
	if err == nil {
		socket.ResetOnClose(r.plain, false)
		socket.ResetOnClose(r.channel.NetConn(), false)
	}
	r.plain.Close()
	r.channel.Abort() // not Close: only an end from plain may end the stream
	return err
}

// An outcome is how one direction finished.
type outcome struct {
	err    error // data was lost
	endErr error // all data was passed on, but its reader was gone by the end
}

// copy waits until both directions have ended, or it is time to reset.
//
// A side that fails after its own end has sent complete data, and a reset would
// destroy what a slow reader has yet to take. That is no rare case: a backend
// that replies and closes answers a keep-alive a minute later with a reset. So
// such a failure waits behind the data, unless more is written to that side.
func (r *relay) copy(ctx context.Context) error {
	sending, receiving, closed := make(chan outcome, 1), make(chan outcome, 1), make(chan error, 1)
	go func() { sending <- r.send() }()
	go func() {
		o := r.receive()
		if receiving <- o; o == (outcome{}) {
			closed <- socket.AwaitClose(r.channel)
		}
	}()

	var plainGone, channelGone error
	var watch <-chan time.Time
	for {
		select {
		case o := <-sending:
			if o.err != nil {
				return lastWords(ctx, o.err, nil, receiving)
			}
			sending, channelGone = nil, cmp.Or(channelGone, o.endErr)
		case o := <-receiving:
			if o.err != nil {
				return lastWords(ctx, o.err, sending, nil)
			}
			receiving, plainGone = nil, cmp.Or(plainGone, o.endErr)
		case channelGone = <-closed:
			if channelGone == nil {
				return nil // the peer's data is through, and it takes no more
			}
		case <-watch:
			if sending == nil && socket.Disconnected(r.plain) && !r.shut.Load() {
				plainGone = errLateReset
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}

		switch {
		case plainGone != nil && sending == nil && socket.Delivered(r.channel.NetConn()):
			return plainGone
		case channelGone != nil && receiving == nil && socket.Delivered(r.plain):
			return channelGone
		case sending == nil && receiving == nil:
			return nil
		}
		watch = time.After(watchEvery)
	}
}

// lastWords returns err once the direction that reads from the failed side, if
// it still runs, has finished or had its time.
func lastWords(ctx context.Context, err error, fromPlain, fromChannel <-chan outcome) error {
	reading := fromChannel
	if _, ok := errors.AsType[plainError](err); ok {
		reading = fromPlain
	}
	if reading != nil {
		select {
		case <-reading:
		case <-time.After(lastWordsTime):
		case <-ctx.Done():
		}
	}
	return err
}

func (r *relay) send() outcome {
	if _, err := r.channel.ReadFrom(r); err != nil {
		return outcome{err: err}
	}
	return outcome{endErr: r.channel.CloseWrite()}
}

func (r *relay) receive() outcome {
	if _, err := r.channel.WriteTo(r); err != nil {
		return outcome{err: err}
	}
	r.shut.Store(true)
	if err := r.plain.CloseWrite(); err != nil {
		return outcome{endErr: plainError{err}}
	}
	return outcome{}
}

// Read reads the plain side.
func (r *relay) Read(b []byte) (int, error) {
	n, err := r.plain.Read(b)
	r.sent.Add(int64(n))
	if err == io.EOF && socket.Disconnected(r.plain) {
		// The system reports a reset once. If a write got it, a read sees an
		// end. A reset that follows a true end is EPIPE.
		r.writing.Lock()
		if r.writeErr != nil && !errors.Is(r.writeErr, syscall.EPIPE) {
			err = r.writeErr
		}
		r.writing.Unlock()
	}
	if err != nil && err != io.EOF {
		err = plainError{err}
	}
	return n, err
}

// Write writes the plain side.
func (r *relay) Write(b []byte) (n int, err error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	n, r.writeErr = r.plain.Write(b)
	r.received.Add(int64(n))
	if r.writeErr != nil {
		return n, plainError{r.writeErr}
	}
	return n, nil
}
