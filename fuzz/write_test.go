package fuzz

import (
	"bytes"
	"errors"
	"math"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/record"
)

// The steps of FuzzWrite. Each has a size after it.
const (
	write      = iota
	readFrom   // the same, through ReadFrom
	extend     // a later deadline, within which the transport takes that much
	expire     // a deadline in the past
	closeWrite // which ignores the size
	reset      // the transport fails, instead of timing out
	writeSteps
)

// FuzzWrite writes to a transport that times out after any number of bytes, in
// the middle of any record.
func FuzzWrite(f *testing.F) {
	for i, steps := range [][]byte{
		{},
		{write, 10, extend, 3, write, 0, extend, 100, write, 50},
		{extend, 25, write, 5, write, size64K, extend, size18K, write, 1, expire, 0, write, 1},
		{extend, size256K, write, size512K, extend, 1, extend, size64K, readFrom, size256K},
		{extend, 100, expire, 0, write, 9, closeWrite, 0, extend, 100, write, 9},
		{extend, 30, write, 1, closeWrite, 0, write, 1, extend, 5, closeWrite, 0, extend, 99, write, 1},
		{extend, 30, reset, 0, write, 50, extend, 127, write, 1, closeWrite, 0},
		{extend, size256K, reset, 0, write, size256K},
		{write, 50, reset, 0, extend, 9},
	} {
		f.Add(byte(i), false, steps)
		f.Add(byte(i+1), true, steps)
	}
	f.Fuzz(func(t *testing.T, cipher byte, closes bool, steps []byte) {
		// In a bubble, Wait lets the connection's goroutines finish, and the
		// clock stands still.
		synctest.Test(t, func(t *testing.T) { writeInSteps(t, cipher, closes, steps) })
	})
}

func writeInSteps(t *testing.T, cipher byte, closes bool, steps script) {
	sink := &slowSink{}
	c, raw := establish(t, cipher, func(_, receive *record.Key) []byte {
		sink.key = receive
		return nil
	})
	defer c.Abort()
	room := 0
	raw.Writer, raw.onWriteDeadline = sink, func(time.Time) { sink.room = room }
	setDeadline := func(in time.Duration, bytes int) {
		room = bytes
		require.NoError(t, c.SetWriteDeadline(time.Now().Add(in)))
		synctest.Wait()
	}

	var counted int // by Write, which owes the peer exactly that much
	var expired, closing, closed bool
	var lost error // in the background, for Close to report
	for len(steps) > 0 {
		step, size, wasReset := steps.next()%writeSteps, steps.size(), sink.wasReset
		var err error
		switch step {
		case write, readFrom:
			p := plaintext[counted:min(counted+size, len(plaintext))]
			n := 0
			if step == readFrom && len(p) > 0 {
				var total int64
				total, err = c.ReadFrom(bytes.NewReader(p))
				n = int(total)
			} else {
				scratch := readBuffer[:copy(readBuffer, p)]
				n, err = c.Write(scratch)
				requireBytes(t, p, scratch)
				clear(scratch) // to expose a connection that kept it
			}
			require.True(t, n == len(p) || err != nil, "a short write without an error")
			require.True(t, n == 0 && err != nil || !(expired || closed || wasReset), "wrote %d bytes when it may not", n)
			if sink.wasReset && !wasReset {
				n = len(p) // only a timeout promises an exact count
			}
			counted += n
		case closeWrite:
			err = c.CloseWrite()
			closing, closed = true, closed || err == nil
		case extend:
			setDeadline(time.Hour, size)
			if expired = false; sink.wasReset && !wasReset {
				lost = errReset
			}
		case expire:
			setDeadline(-time.Second, 0)
			expired = true
		case reset:
			sink.resets = true
		}
		synctest.Wait()
		sink.check(t, counted, closing)

		switch {
		case step != write && step != readFrom && step != closeWrite:
		case errors.Is(err, conn.ErrWriteClosed):
			require.True(t, closing && step != closeWrite)
			require.True(t, sink.ended || sink.room == 0 || sink.wasReset, "End is sealed, and could be sent")
		case sink.wasReset:
			require.ErrorIs(t, err, errReset)
		case err != nil:
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			require.Zero(t, sink.room, "a timeout stuck")
		default:
			require.Equal(t, counted, sink.opened, "success, with data unsent")
			require.Equal(t, closed, sink.ended)
		}
	}

	// What is owed must go out without another Write.
	if room = math.MaxInt; closes {
		require.ErrorIs(t, c.Close(), lost)
		synctest.Wait()
		require.True(t, raw.closed)
		sink.check(t, counted, true)
		require.Equal(t, !sink.wasReset, sink.ended)
	} else {
		setDeadline(time.Hour, room)
		sink.check(t, counted, closing)
	}
	if !sink.wasReset {
		require.Equal(t, counted, sink.opened)
		require.Zero(t, sink.wire.Len(), "half a record")
	}
}

// A slowSink is a transport with so much room, and the peer behind it.
type slowSink struct {
	room             int
	resets, wasReset bool
	misused          bool // by a write after the reset

	wire   bytes.Buffer
	key    *record.Key
	opened int // bytes of plaintext
	ended  bool
}

func (s *slowSink) Write(p []byte) (int, error) {
	s.misused = s.wasReset
	n, _ := s.wire.Write(p[:min(len(p), s.room)])
	if s.room -= n; n == len(p) {
		return n, nil
	}
	if s.resets {
		s.wasReset = true
		return n, errReset
	}
	return n, os.ErrDeadlineExceeded
}

// check opens the whole records that have arrived.
func (s *slowSink) check(t *testing.T, counted int, mayEnd bool) {
	require.False(t, s.misused, "a write to a transport that had failed")
	for s.wire.Len() >= record.HeaderBytes {
		require.False(t, s.ended, "bytes after End")
		kind, n := record.ParseHeader(s.wire.Bytes())
		if s.wire.Len() < record.HeaderBytes+n {
			return
		}
		data, ok := s.key.Open(readBuffer[:0], s.wire.Next(record.HeaderBytes+n))
		require.True(t, ok, "a record does not open")
		if s.ended = kind == record.End; s.ended {
			require.True(t, mayEnd && len(data) == 0 && s.opened == counted, "End is out of place")
			continue
		}
		require.True(t, kind == record.Data && 0 < len(data) && len(data) <= min(record.MaxData, counted-s.opened))
		requireBytes(t, plaintext[s.opened:][:len(data)], data)
		s.opened += len(data)
	}
}
