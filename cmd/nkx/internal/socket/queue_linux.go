package socket

import (
	"net"

	"golang.org/x/sys/unix"
)

// Delivered reports whether closing c with a reset would destroy nothing that
// could still reach the peer.
func Delivered(c net.Conn) bool {
	var queued int
	err := control(c, func(fd int) (err error) {
		queued, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return err == nil && queued == 0 || Disconnected(c)
}
