//go:build unix

package record

import (
	"io"
	"net"
	"os"
	"syscall"
)

// A socket lets a Reader wait for bytes with no buffer at all, and still get
// them in one system call.
type socket struct {
	raw syscall.RawConn
	try func(fd uintptr) (done bool) // made once, so that reading does not allocate
	n   int
	err error
}

// newSocket returns nil unless r reads a bare socket. A wrapper that embeds one
// has its methods too, but must not be bypassed.
func newSocket(r *Reader) *socket {
	var s socket
	switch c := r.src.(type) {
	case *net.TCPConn:
		s.raw, _ = c.SyscallConn()
	case *net.UnixConn:
		s.raw, _ = c.SyscallConn()
	}
	if s.raw == nil {
		return nil
	}
	s.try = func(fd uintptr) bool {
		r.reserve(1)
		for s.err = syscall.EINTR; s.err == syscall.EINTR; {
			s.n, s.err = syscall.Read(int(fd), r.unread[:cap(r.unread)])
		}
		r.unread = r.unread[:max(s.n, 0)]
		r.Discard(0) // returns the buffer if nothing came
		return s.err != syscall.EAGAIN
	}
	return &s
}

// read reads into the Reader, which must be empty.
func (s *socket) read() (int, error) {
	switch err := s.raw.Read(s.try); {
	case err != nil:
		return 0, err
	case s.err != nil:
		return 0, os.NewSyscallError("read", s.err)
	case s.n == 0:
		return 0, io.EOF
	}
	return s.n, nil
}
