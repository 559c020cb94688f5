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
	ErrRefused = windows.WSAECONNREFUSED
	ErrInUse   = windows.WSAEADDRINUSE
)

// listenUnix leaves the file with the permissions of its folder.
func listenUnix(path string, _ fs.FileMode) (net.Listener, error) { return net.Listen("unix", path) }

// Disconnected cannot tell here: a reset shows at the next read or write.
func Disconnected(net.Conn) bool { return false }

// CloseOutput closes out so that its reader sees the end.
func CloseOutput(out, _ *os.File) error { return out.Close() }
