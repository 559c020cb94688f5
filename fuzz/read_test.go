package fuzz

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/record"
)

// What the transport does at a read. Each step has a size after it.
const (
	deliver = iota
	timeOut // it delivers only after the reader's deadline
	timeOutTwice
	deliverNothing
	deliveries
)

// The options of FuzzRead.
const (
	useChaCha   = 1 << iota
	endInReset  // and not in io.EOF
	endWithData // the last bytes come together with that error
	useWriteTo  // once the read sizes are used up
	arriveEarly // the stream begins in the same read as the client's Finished
)

const (
	mostRecords  = 64
	emptyAllowed = 16          // in a row, with End
	patience     = time.Second // of each call
)

// FuzzRead seals records of the given sizes and End, edits them, and has the
// transport deliver the result in pieces, between timeouts.
func FuzzRead(f *testing.F) {
	sizes := []byte{5, 0, size384, size64K, 100, size18K}
	choppy := []byte{deliver, 3, timeOut, 0, timeOutTwice, 30, deliverNothing, 0, deliver, size18K, timeOut, 0}
	for i, edits := range [][]byte{
		{}, {flip, 0, 0, 0, 1}, {flip, 2, 0, 1, 1}, {flip, 2, 0, 3, 1}, {flip, 3, 1, 0, 1}, {flip, 6, 0, 19, 1},
		{cut, 6, 0, 0, 0}, {cut, 6, 0, 2, 0}, {cut, 4, 0, 0, 0}, {repeat, 2, 0, 0, 0}, {swap, 5, 0, 0, 6},
		{insert, 6, 0, 20, 0}, {remove, 3, 2, 0, 0},
	} {
		f.Add(byte(i), sizes, edits, choppy, []byte{1, 0, size384, size64K, 7})
		f.Add(byte(useWriteTo|arriveEarly), sizes, edits, choppy[2*(i%6):], []byte{3})
		f.Add(byte(0), sizes, edits, choppy[4:], []byte{})
	}
	f.Add(byte(0), make([]byte, emptyAllowed-1), []byte{}, []byte{}, []byte{})
	f.Add(byte(0), make([]byte, emptyAllowed), []byte{}, []byte{}, []byte{})

	f.Fuzz(func(t *testing.T, options byte, sizes, edits, steps, reads []byte) {
		synctest.Test(t, func(t *testing.T) { readInSteps(t, options, sizes, edits, steps, reads) })
	})
}

func readInSteps(t *testing.T, options byte, sizes, edits, steps, reads []byte) {
	source := &choppySource{steps: steps, end: io.EOF, endWithData: options&endWithData != 0}
	if options&endInReset != 0 {
		source.end = errReset
	}
	var want []byte
	var wantErrs []error
	c, raw := establish(t, options&useChaCha, func(send, _ *record.Key) (early []byte) {
		records := sealAll(send, sizes)
		source.rest = slices.Concat(edit(records, edits)...)
		want, wantErrs = modelRead(records, source.rest)
		if options&arriveEarly != 0 {
			n := min(len(source.rest), 1000)
			early, source.rest = source.rest[:n], source.rest[n:]
		}
		return early
	})
	defer time.Sleep(time.Minute) // for a read of the transport that is still under way
	defer c.Abort()
	raw.Reader = source

	got, err := readAll(t, c, reads, options&useWriteTo != 0)
	requireBytes(t, want, got)
	if wantErrs == nil {
		require.Equal(t, io.EOF, err)
	} else {
		requireClass(t, err, wantErrs...)
		require.ErrorIs(t, c.CloseWrite(), err, "End after a failure would tell the peer that all is well")
	}
	n, again := c.Read(make([]byte, 100))
	require.Zero(t, n)
	require.Equal(t, err, again)
}

func sealAll(key *record.Key, sizes script) (records [][]byte) {
	for rest := plaintext; len(sizes) > 0 && len(records) < mostRecords; {
		n := min(sizes.size(), record.MaxData, len(rest))
		records, rest = append(records, key.Seal(nil, record.Data, rest[:n])), rest[n:]
	}
	return append(records, key.Seal(nil, record.End, nil))
}

// modelRead returns the data of the records that are intact in stream, and the
// errors that may follow it: none if End is among them.
func modelRead(records [][]byte, stream []byte) (data []byte, errs []error) {
	whole, rest := intact(stream, records)
	empty := 0
	for _, r := range records[:whole] {
		if empty++; len(r) > record.Overhead {
			data, empty = plaintext[:len(data)+len(r)-record.Overhead], 0
		} else if empty > emptyAllowed {
			return data, []error{conn.ErrRecord}
		}
	}
	switch {
	case whole == len(records):
		return data, nil
	case bytes.HasPrefix(records[whole], rest):
		return data, []error{io.ErrUnexpectedEOF}
	case len(rest) >= record.Overhead+record.MaxData || len(rest) >= len(records[whole]) && bytes.HasPrefix(rest, records[whole][:record.HeaderBytes]):
		return data, []error{conn.ErrRecord}
	}
	return data, []error{conn.ErrRecord, io.ErrUnexpectedEOF} // an altered length may outrun the stream
}

// readAll goes on after timeouts, up to the first other error.
func readAll(t *testing.T, c *conn.Conn, sizes script, writeTo bool) ([]byte, error) {
	var got bytes.Buffer
	for {
		before, deadline := got.Len(), time.Now().Add(patience)
		c.SetReadDeadline(deadline) // it fails once the connection has
		var err error
		if writeTo && len(sizes) == 0 {
			var n int64
			n, err = c.WriteTo(&got)
			require.EqualValues(t, got.Len()-before, n)
			require.NotEqual(t, io.EOF, err)
			err = cmp.Or(err, io.EOF)
		} else {
			size := 32 << 10
			if len(sizes) > 0 {
				size = sizes.size()
			}
			var n int
			p := readBuffer[:size:size]
			n, err = c.Read(p)
			require.True(t, n > 0 || err != nil || size == 0, "Read made no progress")
			got.Write(p[:n])
			clear(p) // to expose a connection that kept p
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			require.False(t, time.Now().Before(deadline), "a timeout stuck")
		} else if err != nil {
			return got.Bytes(), err
		}
	}
}

var readBuffer = make([]byte, len(plaintext))

// A choppySource follows its steps, and then delivers all that it can.
type choppySource struct {
	rest        []byte
	steps       script
	end         error
	endWithData bool
	idle        bool // the last read gave nothing
}

func (s *choppySource) Read(p []byte) (n int, err error) {
	if len(s.steps) > 0 {
		step, size := s.steps.next()%deliveries, max(1, s.steps.size())
		switch {
		case step == timeOut:
			time.Sleep(patience * 11 / 10)
		case step == timeOutTwice:
			time.Sleep(patience * 21 / 10)
		case step == deliverNothing && !s.idle:
			size = 0
		}
		p = p[:min(len(p), size)]
	}
	n = copy(p, s.rest)
	s.rest, s.idle = s.rest[n:], n == 0
	if len(s.rest) == 0 && (n == 0 || s.endWithData) {
		err = s.end
	}
	return n, err
}
