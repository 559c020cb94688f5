//go:build !linux

package socket

import "net"

// Delivered reports whether closing c with a reset would destroy nothing that
// could still reach the peer. Here a live TCP connection never counts as such.
func Delivered(c net.Conn) bool {
	_, tcp := c.(*net.TCPConn)
	return !tcp || Disconnected(c)
}
