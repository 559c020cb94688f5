package conn_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

// unreadBytes returns what the system holds for c, or -1 once its socket is closed.
func unreadBytes(c *conn.Conn) int {
	n := -1
	if raw, err := c.NetConn().(syscall.Conn).SyscallConn(); err == nil {
		raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCINQ) })
	}
	return n
}

func TestExitRightAfterCloseLosesNothingToAnUnreadEnd(t *testing.T) {
	client, server := connect(t, loopback.Pair)
	require.NoError(t, server.CloseWrite())
	require.Eventually(t, func() bool { return unreadBytes(client) > 0 }, patience, time.Millisecond)
	write(t, client, random(400_000))
	require.NoError(t, client.Close())
	client.NetConn().Close() // as the system does for a process that exits
	got, err := io.ReadAll(server)
	assert.NoError(t, err)
	assert.Len(t, got, 400_000)
}

func TestLingerEndsOnceAllIsDelivered(t *testing.T) {
	for _, peerSends := range []bool{true, false} {
		if !peerSends && testing.Short() {
			continue
		}
		client, server := connect(t, loopback.Pair)
		begin := time.Now()
		require.NoError(t, client.Close())
		for err := error(nil); peerSends && err == nil; {
			require.NoError(t, server.SetWriteDeadline(begin.Add(patience)))
			if _, err = server.Write(make([]byte, 1000)); err != nil {
				requireFinal(t, server, err)
			}
		}
		require.Eventually(t, func() bool { return unreadBytes(client) < 0 }, patience, 10*time.Millisecond)
		if !peerSends {
			assert.GreaterOrEqual(t, time.Since(begin), 4*time.Second)
		}
		_, err := io.ReadAll(server)
		assert.NoError(t, err)
	}
}

func TestWaitSeesAResetBehindUnreadData(t *testing.T) {
	client, server := connect(t, loopback.Pair)
	write(t, client, []byte("unread"))
	require.NoError(t, errors.Join(client.NetConn().(*net.TCPConn).SetLinger(0), client.Abort()))
	err := server.Wait(t.Context())
	assert.ErrorIs(t, err, conn.ErrNoReceipt)
	assert.ErrorIs(t, err, syscall.ECONNRESET)
}
