package socket

import (
	"errors"
	"io"
	"net"

	"github.com/neuralkx/neuralkx/conn"
)

// ResetOnClose chooses whether closing c resets it, also when the process dies.
// Unix sockets have no reset.
func ResetOnClose(c net.Conn, reset bool) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return
	}
	seconds := -1
	if reset {
		seconds = 0
	}
	_ = tcp.SetLinger(seconds) // fails only once the connection is gone
}

// Reset closes c so that its peer sees a failure, even after a half-close.
func Reset(c net.Conn) {
	ResetOnClose(c, true)
	if channel, ok := c.(*conn.Conn); ok {
		ResetOnClose(channel.NetConn(), true)
		channel.Abort()
		return
	}
	c.Close()
}

// AwaitClose waits, once c has read its peer's end, for the peer to close the
// transport too. It returns an error if the peer resets it instead. No record
// follows an end, so this is the only news of a later failure. It is not
// authenticated.
func AwaitClose(c *conn.Conn) error {
	switch _, err := c.NetConn().Read(make([]byte, 1)); err {
	case io.EOF:
		return nil
	case nil:
		return errors.New("bytes follow the end of the stream")
	default:
		return err
	}
}
