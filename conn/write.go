package conn

import (
	"io"
	"net"
	"os"
	"sync"

	"github.com/neuralkx/neuralkx/internal/record"
)

// outbound is the writing half of a Conn. Its lock guards every field, until
// Close takes them over.
type outbound struct {
	sync.Mutex
	key    *record.Key
	unsent []byte         // sealed, and so owed to the peer
	buf    *record.Buffer // holds unsent
	ended  bool           // End is sealed
	total  int64          // bytes of data sealed
	err    error          // final
	lost   error          // err, if it struck in the background
}

// Write sends p, with no other Write's data in between.
//
// After a timeout the peer gets exactly p[:n], and the caller may go on from
// there. Whatever of it the transport has not yet taken is sent as soon as a
// later deadline allows, with or without another Write. A caller that gives up
// half-way should call Abort, since Close would make p[:n] a whole stream.
// After any other error, n says nothing exact about what the peer got.
func (c *Conn) Write(p []byte) (n int, err error) {
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	c.unfinished.Add(1)
	c.out.Lock()
	defer c.out.Unlock()
	if n, err = c.write(p); err != net.ErrClosed {
		c.unfinished.Add(-1)
	}
	return n, err
}

func (c *Conn) write(p []byte) (n int, err error) {
	if !c.closed.Load() && c.out.ended {
		return 0, ErrWriteClosed
	}
	err = c.readyToSeal()
	for n < len(p) && err == nil {
		batch := p[n:min(len(p), n+record.MaxBatch)]
		c.out.seal(record.Data, batch)
		if n+len(batch) < len(p) {
			err = c.readyToSeal()
		} else {
			err = c.flush()
		}
		if err == nil || isDeadline(err) {
			n += len(batch)
		}
	}
	return n, err
}

// CloseWrite ends the stream in one direction: the peer reads [io.EOF], and can
// still reply. Like Write it waits for the transport, up to the write deadline,
// and may be repeated after a timeout.
func (c *Conn) CloseWrite() error {
	c.out.Lock()
	defer c.out.Unlock()
	if err := c.readyToSeal(); err != nil || c.out.ended {
		return err
	}
	c.out.sealEnd()
	return c.flush()
}

// Sizes in which ReadFrom reads.
const (
	waitingCopyBytes = 16 << 10
	busyCopyBytes    = record.MaxBatch
)

// ReadFrom writes what it reads from r, until r's end. It uses a large buffer
// only while r keeps filling it.
func (c *Conn) ReadFrom(r io.Reader) (total int64, err error) {
	for size := waitingCopyBytes; ; {
		buf := record.Borrow(size)
		n, err := r.Read(buf.Bytes[:size])
		if n > 0 {
			written, failed := c.Write(buf.Bytes[:n])
			total += int64(written)
			if failed != nil {
				buf.Return()
				return total, failed
			}
		}
		buf.Return()
		if err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		if n == size {
			size = min(4*size, busyCopyBytes)
		} else {
			size = waitingCopyBytes
		}
	}
}

// readyToSeal sends what is owed, and reports why nothing more may be sealed.
// It needs the lock of c.out.
func (c *Conn) readyToSeal() error {
	if c.closed.Load() {
		return net.ErrClosed
	}
	if err := c.broken(); err != nil {
		return err
	}
	if err := c.flush(); err != nil {
		return err
	}
	if c.deadline.passed() && !c.out.ended {
		return os.ErrDeadlineExceeded
	}
	return nil
}

// flush sends what is owed. It needs the lock of c.out.
func (c *Conn) flush() error {
	err := c.out.flush(c.raw)
	if err == nil {
		return nil
	}
	if c.closed.Load() {
		return net.ErrClosed
	}
	if len(c.out.unsent) > 0 {
		// The timeout may be over already: the deadline has moved since, or it
		// was one of the transport's own.
		c.deadline.stalled.Store(true)
		c.resume()
	}
	return err
}

// seal turns data into records of type t, at least one, when nothing is owed.
func (out *outbound) seal(t record.Type, data []byte) {
	out.buf = record.Borrow(len(data) + (len(data)/record.MaxData+1)*record.Overhead)
	out.unsent = out.buf.Bytes[:0]
	out.total += int64(len(data))
	for first := true; first || len(data) > 0; first = false {
		n := min(len(data), record.MaxData)
		out.unsent = out.key.Seal(out.unsent, t, data[:n])
		data = data[n:]
	}
}

func (out *outbound) sealEnd() {
	out.seal(record.End, nil)
	out.ended = true
}

func (out *outbound) flush(raw net.Conn) error {
	if len(out.unsent) == 0 {
		return out.err
	}
	n, err := raw.Write(out.unsent)
	out.unsent = out.unsent[n:]
	if err == nil && len(out.unsent) > 0 {
		err = io.ErrShortWrite
	}
	if err != nil && !isDeadline(err) {
		out.err, out.unsent = err, nil
	}
	if len(out.unsent) == 0 {
		out.buf.Return()
		out.buf, out.unsent = nil, nil
	}
	return err
}
