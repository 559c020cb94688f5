package harness

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// A Link is one end of a connection in memory whose writes never wait, so that
// one goroutine can play both ends in turn. It works in a synctest bubble. One
// Read never joins the bytes of two writes.
type Link struct{ in, out *queue }

// NewLink returns both ends.
func NewLink() (a, b *Link) {
	there, back := newQueue(), newQueue()
	return &Link{back, there}, &Link{there, back}
}

type queue struct {
	changed      *sync.Cond // its lock guards the rest
	writes       [][]byte
	writerClosed bool
	readerClosed bool
	deaf         bool
	deadline     time.Time
}

func newQueue() *queue { return &queue{changed: sync.NewCond(new(sync.Mutex))} }

func (q *queue) update(f func()) {
	q.changed.L.Lock()
	defer q.changed.L.Unlock()
	f()
	q.changed.Broadcast()
}

func (l *Link) Read(p []byte) (int, error) {
	q := l.in
	q.changed.L.Lock()
	defer q.changed.L.Unlock()
	for {
		switch {
		case q.readerClosed:
			return 0, net.ErrClosed
		case len(q.writes) > 0:
			n := copy(p, q.writes[0])
			if q.writes[0] = q.writes[0][n:]; len(q.writes[0]) == 0 {
				q.writes = q.writes[1:]
			}
			return n, nil
		case q.writerClosed:
			return 0, io.EOF
		case q.deadline.IsZero():
			q.changed.Wait()
		case time.Now().Before(q.deadline):
			wake := time.AfterFunc(time.Until(q.deadline), func() { q.update(func() {}) })
			q.changed.Wait()
			wake.Stop()
		default:
			return 0, os.ErrDeadlineExceeded
		}
	}
}

// Write fails only if this end is closed.
func (l *Link) Write(p []byte) (n int, err error) {
	l.out.update(func() {
		if l.out.writerClosed {
			err = net.ErrClosed
		} else if n = len(p); n > 0 && !l.out.deaf {
			l.out.writes = append(l.out.writes, bytes.Clone(p))
		}
	})
	return n, err
}

// Take removes and returns all that has arrived, without waiting.
func (l *Link) Take() (arrived []byte) {
	l.in.update(func() { arrived, l.in.writes = bytes.Join(l.in.writes, nil), nil })
	return arrived
}

// Deafen makes all later writes of the other end vanish, as on a path that has died.
func (l *Link) Deafen() { l.in.update(func() { l.in.deaf = true }) }

// CloseWrite lets the other end read io.EOF after what was written.
func (l *Link) CloseWrite() error {
	l.out.update(func() { l.out.writerClosed = true })
	return nil
}

func (l *Link) Close() error {
	l.in.update(func() { l.in.readerClosed = true })
	return l.CloseWrite()
}

func (l *Link) SetReadDeadline(t time.Time) error {
	l.in.update(func() { l.in.deadline = t })
	return nil
}

func (l *Link) SetDeadline(t time.Time) error    { return l.SetReadDeadline(t) }
func (l *Link) SetWriteDeadline(time.Time) error { return nil }
func (l *Link) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (l *Link) RemoteAddr() net.Addr             { return &net.TCPAddr{} }

// Frames cuts a stream into its frames. The last may be incomplete.
func Frames(stream []byte) (frames [][]byte) {
	for len(stream) > 0 {
		n := len(stream)
		if n >= 4 {
			n = min(n, 4+int(stream[1])<<16+int(stream[2])<<8+int(stream[3]))
		}
		frames, stream = append(frames, stream[:n:n]), stream[n:]
	}
	return frames
}
