package socket

import (
	"net"

	"github.com/neuralkx/neuralkx/conn"
)

// ResetOnClose chooses whether closing c resets it, also when the process dies.
// Unix sockets have no reset.
func ResetOnClose(c net.Conn, reset bool) {
	tcp, ok := c.(interface{ SetLinger(seconds int) error })
	if !ok {
		return
	}
	seconds := -1
	if reset {
		seconds = 0
	}
	_ = tcp.SetLinger(seconds) // fails only once the connection is gone
}

// Reset closes a socket or a channel so that its peer sees a failure.
func Reset(c net.Conn) {
	if channel, ok := c.(*conn.Conn); ok {
		ResetOnClose(channel.NetConn(), true)
		channel.Abort()
		return
	}
	ResetOnClose(c, true)
	c.Close()
}
