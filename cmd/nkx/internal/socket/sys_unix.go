//go:build unix

package socket

import (
	"io/fs"
	"net"
	"os"
	"syscall"
)

const maxPathBytes = len(syscall.RawSockaddrUnix{}.Path) - 1

// The system's errors.
const (
	ErrRefused    = syscall.ECONNREFUSED
	ErrInUse      = syscall.EADDRINUSE
	ErrUnreadable = syscall.EBADF // of a file that is open only for writing
)

// listenUnix sets the umask, since a chmod would come after others could have
// connected. Nothing else creates files meanwhile.
func listenUnix(a *net.UnixAddr, mode fs.FileMode) (*net.UnixListener, error) {
	defer syscall.Umask(syscall.Umask(int(fs.ModePerm &^ mode)))
	return net.ListenUnix("unix", a)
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
