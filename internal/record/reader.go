package record

import (
	"bytes"
	"io"
)

const (
	// waitingBytes is the buffer with which to wait, if the transport needs one.
	// It holds a default flight; a longer frame takes a second read.
	waitingBytes = 1536

	// maxEmptyReads is how often a transport may return nothing and no error.
	maxEmptyReads = 100
)

// A Reader collects frames from a stream. It borrows a large buffer only while
// it has bytes to keep there, and loses nothing when a read fails.
type Reader struct {
	src      io.Reader
	socket   *socket // if src is one
	own      []byte  // if not
	borrowed *Buffer
	unread   []byte // mostly in own or borrowed; its capacity is the room left there
}

// NewReader returns a reader that delivers a copy of early, and then src.
func NewReader(src io.Reader, early []byte) *Reader {
	r := &Reader{src: src, unread: bytes.Clone(early)}
	if r.socket = newSocket(r); r.socket == nil {
		r.own = make([]byte, waitingBytes)
	}
	return r
}

// Buffered returns the bytes in hand. They are valid, and may be overwritten,
// until the next call of another method.
func (r *Reader) Buffered() []byte { return r.unread }

// Fill reads until at least n bytes are in hand.
func (r *Reader) Fill(n int) error {
	for empty := 0; len(r.unread) < n; {
		var got int
		var err error
		if len(r.unread) == 0 && r.socket != nil {
			got, err = r.socket.read()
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
