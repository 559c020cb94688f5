// Package loopback gives tests and benchmarks TCP sockets on 127.0.0.1, which
// close when the test ends.
package loopback

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// Listen listens on a free port.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	l := listen(t)
	t.Cleanup(func() { l.Close() })
	return l
}

func listen(t testing.TB) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// Dial connects to l.
func Dial(t testing.TB, l net.Listener) net.Conn {
	t.Helper()
	c, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// Pair returns both ends of a connection.
func Pair(t testing.TB) (client, server net.Conn) {
	t.Helper()
	l := listen(t)
	defer l.Close()
	client = Dial(t, l)
	server, err := l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return client, server
}
