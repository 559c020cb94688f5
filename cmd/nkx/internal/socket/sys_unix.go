//go:build unix

package socket

import (
	"cmp"
	"io/fs"
	"net"
	"os"
	"syscall"
)

const maxPathBytes = len(syscall.RawSockaddrUnix{}.Path) - 1

// The system's errors.
const (
	ErrRefused = syscall.ECONNREFUSED
	ErrInUse   = syscall.EADDRINUSE
)

// listenUnix sets the umask, since a chmod would come after others could have
// connected. Nothing else creates files meanwhile.
func listenUnix(path string, mode fs.FileMode) (net.Listener, error) {
	defer syscall.Umask(syscall.Umask(int(fs.ModePerm &^ mode)))
	return net.Listen("unix", path)
}

// Disconnected reports whether a TCP connection is over: reset, timed out, or
// ended by both sides. It consumes neither data nor a pending error.
func Disconnected(c net.Conn) bool {
	return control(c, func(fd int) error {
		_, err := syscall.Getpeername(fd)
		return err
	}) != nil
}

// control calls f on the descriptor of c, unless c is not TCP.
func control(c net.Conn, f func(fd int) error) error {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	closedErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return cmp.Or(closedErr, err)
}

// CloseOutput closes out so that its reader sees the end, even if in is the
// same socket, as under inetd.
func CloseOutput(out, in *os.File) error {
	outInfo, outErr := out.Stat()
	inInfo, inErr := in.Stat()
	if outErr == nil && inErr == nil && outInfo.Mode().Type() == fs.ModeSocket && os.SameFile(outInfo, inInfo) {
		_ = syscall.Shutdown(int(out.Fd()), syscall.SHUT_WR) // fails if the reader has gone
	}
	return out.Close()
}
