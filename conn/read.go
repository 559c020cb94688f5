package conn

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/neuralkx/neuralkx/internal/record"
)

// maxEmptyRecords is how many records without data may come in a row.
const maxEmptyRecords = 16

// inbound is the reading half of a Conn. Its lock guards every field, until
// Close takes them over.
type inbound struct {
	sync.Mutex
	frames  *record.Reader
	key     *record.Key
	opened  int   // bytes not yet read of the first frame in hand, if opened in place
	size    int   // of that frame
	empties int   // records in a row without data
	err     error // final; io.EOF after the peer's End
}

// Read reads authenticated data. It returns [io.EOF] only after the peer has
// called Close or CloseWrite. If the stream is cut in any other way, the error
// matches [io.ErrUnexpectedEOF].
func (c *Conn) Read(p []byte) (n int, err error) {
	c.in.Lock()
	defer c.in.Unlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	if len(p) == 0 {
		return 0, nil
	}
	n, err = c.in.read(p)
	return n, c.readError(err)
}

// WriteTo writes what it reads to w, until the peer's end. Unlike io.Copy's own
// loop, it holds no large buffer while it waits.
func (c *Conn) WriteTo(w io.Writer) (total int64, err error) {
	for {
		buf, n, err := c.readBorrowed()
		if n > 0 {
			var written int
			written, err = w.Write(buf.Bytes[:n])
			if total += int64(written); err == nil && written < n {
				err = io.ErrShortWrite
			}
		}
		buf.Return()
		if n == 0 && err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
}

// readBorrowed is Read into a buffer that it borrows once a record has come.
func (c *Conn) readBorrowed() (buf *record.Buffer, n int, err error) {
	c.in.Lock()
	defer c.in.Unlock()
	if c.closed.Load() {
		return nil, 0, net.ErrClosed
	}
	if _, err := c.in.await(); err != nil {
		return nil, 0, c.readError(err)
	}
	buf = record.Borrow(len(c.in.frames.Buffered()))
	n, err = c.in.read(buf.Bytes)
	return buf, n, c.readError(err)
}

// readError follows each read, under the lock of c.in.
func (c *Conn) readError(err error) error {
	if err != nil && c.closed.Load() {
		return net.ErrClosed
	}
	if c.in.err != nil && c.readEnd.Load() == nil {
		c.readEnd.Store(new(c.in.err))
	}
	return err
}

// broken returns a failure of reading. That stops the writing too, so that the
// peer cannot take an End from us as a sign that all went well.
func (c *Conn) broken() error {
	if err := c.readEnd.Load(); err != nil && *err != io.EOF {
		return *err
	}
	return nil
}

// read waits for some data, and then takes what else has already come. An
// error after some data is left for the next call.
func (in *inbound) read(p []byte) (n int, err error) {
	for n < len(p) {
		if in.opened > 0 {
			end := in.size - record.TagBytes
			copied := copy(p[n:], in.frames.Buffered()[end-in.opened:end])
			in.take(copied)
			n += copied
			continue
		}
		if n > 0 && !in.ready() {
			break
		}
		frame, err := in.await()
		if err != nil && n == 0 {
			return 0, err
		} else if err != nil {
			break
		}
		n += in.open(frame, p[n:])
	}
	return n, nil
}

// take marks n opened bytes as read.
func (in *inbound) take(n int) {
	if in.opened -= n; n > 0 && in.opened == 0 {
		in.frames.Discard(in.size)
	}
}

// ready reports whether a whole frame is in hand.
func (in *inbound) ready() bool {
	b := in.frames.Buffered()
	if len(b) < record.HeaderBytes {
		return false
	}
	_, n := record.ParseHeader(b)
	return len(b) >= record.HeaderBytes+n
}

// await returns the first frame, once it is wholly in hand.
func (in *inbound) await() (frame []byte, err error) {
	if in.err != nil {
		return nil, in.err
	}
	if err := in.frames.Fill(record.HeaderBytes); err != nil {
		return nil, in.transportError(err)
	}
	t, n := record.ParseHeader(in.frames.Buffered())
	if data := n - record.TagBytes; !(t == record.Data && 0 <= data && data <= record.MaxData || t == record.End && data == 0) {
		return nil, in.fail(fmt.Errorf("%w: type %#02x with length %d", ErrRecord, byte(t), n))
	}
	if err := in.frames.Fill(record.HeaderBytes + n); err != nil {
		return nil, in.transportError(err)
	}
	return in.frames.Buffered()[:record.HeaderBytes+n], nil
}

// open decrypts a frame straight into p and returns how much that was, or, if
// p is too short, in place. It leaves any error in in.err.
func (in *inbound) open(frame, p []byte) int {
	t, size := record.Type(frame[0]), len(frame)
	direct := len(p) >= size-record.Overhead
	if !direct {
		p = frame[record.HeaderBytes:]
	}
	data, ok := in.key.Open(p[:0], frame)
	switch {
	case !ok:
		in.fail(fmt.Errorf("%w: it was altered, or is out of order", ErrRecord))
		return 0
	case t == record.End:
		in.fail(io.EOF)
		return 0
	case len(data) > 0:
		in.empties = 0
	case in.empties == maxEmptyRecords:
		in.fail(fmt.Errorf("%w: over %d empty ones in a row", ErrRecord, maxEmptyRecords))
		return 0
	default:
		in.empties++
	}
	if !direct {
		in.opened, in.size = len(data), size
		return 0
	}
	in.frames.Discard(size)
	return len(data)
}

func (in *inbound) transportError(err error) error {
	switch {
	case isDeadline(err):
		return err
	case errors.Is(err, io.EOF):
		return in.fail(io.ErrUnexpectedEOF)
	}
	return in.fail(fmt.Errorf("%w: %w", io.ErrUnexpectedEOF, err))
}

// fail ends the stream with err, and gives up the buffer.
func (in *inbound) fail(err error) error {
	in.err, in.opened = err, 0
	in.frames.Discard(len(in.frames.Buffered()))
	return err
}
