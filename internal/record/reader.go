package record

import "io"

// maxEmptyReads is how often a transport may return nothing and no error.
const maxEmptyReads = 100

// A Reader collects frames from a stream. It borrows a large buffer only while
// it has bytes to keep there, and loses nothing when a read fails.
type Reader struct {
	src      io.Reader
	unread   []byte // in own or borrowed; its capacity is the room left there
	own      []byte
	borrowed *Buffer
}

// NewReader returns a reader that waits for bytes with a buffer of its own of
// the given size. It delivers a copy of early before anything from src.
func NewReader(src io.Reader, size int, early []byte) *Reader {
	r := &Reader{src: src, own: make([]byte, size)}
	r.keep(early)
	return r
}

// Buffered returns the bytes in hand. They are valid, and may be overwritten,
// until the next call of another method.
func (r *Reader) Buffered() []byte { return r.unread }

// Fill reads until at least n bytes are in hand. With none in hand it waits on
// scratch, if that is larger than its own buffer: the caller's memory is idle
// anyway, and a copy is cheaper than a second system call.
func (r *Reader) Fill(n int, scratch []byte) error {
	for empty := 0; len(r.unread) < n; {
		var got int
		var err error
		if len(r.unread) == 0 && len(scratch) > len(r.own) {
			got, err = r.src.Read(scratch[:min(len(scratch), smallBuffer)])
			r.keep(scratch[:got])
		} else {
			r.reserve(n)
			got, err = r.src.Read(r.unread[len(r.unread):cap(r.unread)])
			r.unread = r.unread[:len(r.unread)+got]
		}
		if len(r.unread) >= n {
			break // a lasting error will come again
		}
		if err != nil {
			return err
		}
		if got > 0 {
			empty = 0
		} else if empty++; empty == maxEmptyReads {
			return io.ErrNoProgress
		}
	}
	return nil
}

// Discard drops the first n bytes in hand.
func (r *Reader) Discard(n int) {
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		r.borrowed.Return()
		r.unread, r.borrowed = r.own[:0], nil
	}
}

// keep copies b into an empty reader.
func (r *Reader) keep(b []byte) {
	r.reserve(len(b))
	r.unread = append(r.unread, b...)
}

// reserve makes room for n bytes, counting those in hand.
func (r *Reader) reserve(n int) {
	if n <= cap(r.unread) {
		return
	}
	old, room := r.borrowed, r.own
	if old != nil {
		room = old.Bytes
	}
	if n <= len(room) {
		r.unread = append(room[:0], r.unread...)
		return
	}
	r.borrowed = Borrow(n)
	r.unread = append(r.borrowed.Bytes[:0], r.unread...)
	old.Return()
}
