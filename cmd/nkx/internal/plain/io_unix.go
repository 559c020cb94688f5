//go:build unix

package plain

import (
	"io"
	"sync"
	"syscall"
)

// A reader waits for input without a buffer, so that an idle socket has none.
type reader struct {
	*Socket
	try func(fd uintptr) (done bool) // made once, so that reading does not allocate

	pool   *sync.Pool
	buf    *[]byte
	n      int
	result error
}

func newReader(s *Socket) *reader {
	r := &reader{Socket: s}
	r.try = func(fd uintptr) bool {
		buf := r.pool.Get().(*[]byte)
		if r.n, r.result = r.readNow(int(fd), *buf); r.result != nil {
			r.pool.Put(buf)
			buf = nil
		}
		r.buf = buf
		return r.result != syscall.EAGAIN
	}
	return r
}

// read returns an error, or at least one byte in a buffer from pool.
func (r *reader) read(pool *sync.Pool) (*[]byte, int, error) {
	r.pool = pool
	if err := r.raw.Read(r.try); err != nil {
		return nil, 0, err
	}
	return r.buf, r.n, r.result
}

func (s *Socket) readNow(fd int, p []byte) (int, error) {
	n, err := s.keeper.read(s, fd, p)
	if n > 0 || err == syscall.EAGAIN {
		return n, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(err)
	if s.whole() {
		return 0, io.EOF
	}
	return 0, s.err
}

func (s *Socket) write(p []byte) (n int, err error) {
	closedErr := s.raw.Write(func(fd uintptr) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for n < len(p) && err == nil {
			var written int
			written, err = retry(syscall.Write, int(fd), p[n:])
			n += written
		}
		if err == syscall.EAGAIN {
			err = nil
			return false
		}
		s.note(err)
		return true
	})
	if closedErr != nil {
		return n, closedErr
	}
	return n, err
}

// retry repeats a call that a signal interrupted.
func retry(call func(int, []byte) (int, error), fd int, p []byte) (int, error) {
	for {
		if n, err := call(fd, p); err != syscall.EINTR {
			return max(n, 0), err
		}
	}
}
