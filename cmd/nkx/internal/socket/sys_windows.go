package socket

import (
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/windows"
)

const maxPathBytes = windows.UNIX_PATH_MAX - 1

// The system's errors.
const (
	ErrRefused    = windows.WSAECONNREFUSED
	ErrInUse      = windows.WSAEADDRINUSE
	ErrUnreadable = windows.ERROR_INVALID_HANDLE // of a standard input that a service was not given
)

// listenUnix leaves the file with the permissions of its folder.
func listenUnix(a *net.UnixAddr, _ fs.FileMode) (*net.UnixListener, error) {
	return net.ListenUnix("unix", a)
}

// CloseOutput closes out so that its reader sees the end.
func CloseOutput(out, _ *os.File) error { return out.Close() }
