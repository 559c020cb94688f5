//go:build unix

package socket

import (
	"io"
	"os"
	"syscall"
)

// Peek is [Read], but leaves the bytes in the socket.
func Peek(fd uintptr, p []byte) (int, error) {
	for {
		switch n, _, err := syscall.Recvfrom(int(fd), p, syscall.MSG_PEEK); {
		case err == syscall.EINTR:
		case err == syscall.EAGAIN:
			return 0, nil
		case err != nil:
			return 0, os.NewSyscallError("read", err)
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}
