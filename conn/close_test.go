package conn_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

// A socket is a pipe that passes for TCP with full buffers, on a fake clock.
type socket struct {
	net.Conn
	closed    chan struct{}
	once      sync.Once
	deadlines func() error // if set, stands in for setting one
}

func (s *socket) LocalAddr() net.Addr { return &net.TCPAddr{} }

func (s *socket) Close() error {
	s.once.Do(func() { close(s.closed) })
	return s.Conn.Close()
}

func (s *socket) deadline(set func(time.Time) error, t time.Time) error {
	if s.deadlines != nil {
		return s.deadlines()
	}
	return set(t)
}

func (s *socket) SetReadDeadline(t time.Time) error  { return s.deadline(s.Conn.SetReadDeadline, t) }
func (s *socket) SetWriteDeadline(t time.Time) error { return s.deadline(s.Conn.SetWriteDeadline, t) }

func overSocket(t *testing.T) (client, server *conn.Conn, raw *socket) {
	a, b := pipe(t)
	raw = &socket{Conn: a, closed: make(chan struct{})}
	client, server = upgradeBoth(t, raw, b, config())
	return client, server, raw
}

func TestCloseWithFullBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server, raw := overSocket(t)
		begin := time.Now()
		assert.ErrorIs(t, client.Close(), os.ErrDeadlineExceeded)
		<-raw.closed
		assert.Equal(t, 4*time.Second, time.Since(begin))
		_, err := server.Read(make([]byte, 1))
		assert.Equal(t, io.ErrUnexpectedEOF, err)
	})
}

func TestCloseDoesNotWaitForThePeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for peerCloses, want := range map[bool]time.Duration{true: time.Second, false: 4 * time.Second} {
			client, server, raw := overSocket(t)
			wait := later(func() ([]byte, error) { return io.ReadAll(server) })
			require.NoError(t, client.SetDeadline(past))
			begin := time.Now()
			require.NoError(t, client.Close())
			assert.Zero(t, time.Since(begin))
			_, err := wait()
			assert.NoError(t, err)
			if time.Sleep(time.Second); peerCloses {
				assert.NoError(t, server.Close())
			}
			<-raw.closed
			assert.Equal(t, want, time.Since(begin))
		}

		client, server := connect(t, pipe)
		begin := time.Now()
		assert.NoError(t, errors.Join(client.Close(), server.Close()))
		synctest.Wait()
		assert.Equal(t, time.Millisecond, time.Since(begin))
		assert.Error(t, client.NetConn().SetDeadline(past), "the pipe is closed")
	})
}

func TestCloseSendsWhatATimedOutWriteCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server, _ := overSocket(t)
		require.NoError(t, client.SetDeadline(time.Now().Add(time.Second)))
		n, err := client.Write([]byte("counted"))
		requireTimeout(t, err)
		require.NoError(t, client.Close())
		got, err := io.ReadAll(server)
		assert.NoError(t, err)
		assert.Equal(t, "counted"[:n], string(got))
		server.Close()
	})
}

func TestCloseFreesBlockedCalls(t *testing.T) {
	for _, deadlines := range []func() error{nil, func() error { return errors.ErrUnsupported }} {
		for _, writing := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				client, server, raw := overSocket(t)
				raw.deadlines = deadlines
				calls := []func() (int, error){later(func() (int, error) { return client.Read(make([]byte, 1)) })}
				if writing {
					calls = append(calls, later(func() (int, error) { return client.Write(random(1 << 20)) }))
				}
				synctest.Wait()
				if !writing {
					go io.Copy(io.Discard, server)
				}
				begin := time.Now()
				assert.NoError(t, client.Close())
				for _, wait := range calls {
					_, err := wait()
					assert.ErrorIs(t, err, net.ErrClosed)
				}
				assert.Zero(t, time.Since(begin))
				_, err := io.ReadAll(server)
				assert.Equal(t, writing, errors.Is(err, io.ErrUnexpectedEOF), "half a Write is no whole stream")
				<-raw.closed
			})
		}
	}
}

func TestEverythingFailsAfterClose(t *testing.T) {
	for _, end := range []func(*conn.Conn) error{(*conn.Conn).Close, (*conn.Conn).Abort} {
		c, _ := connect(t, loopback.Pair)
		require.NoError(t, end(c))
		_, readErr := c.Read(nil)
		_, writeErr := c.Write(nil)
		_, copyErr := c.WriteTo(io.Discard)
		for _, err := range []error{
			readErr, writeErr, copyErr, c.Close(), c.Abort(), c.CloseWrite(), c.SetDeadline(past), c.SetReadDeadline(past),
		} {
			assert.ErrorIs(t, err, net.ErrClosed)
		}
	}
}

func TestLargeReplyThenClose(t *testing.T) {
	reply := random(8 << 20)
	for range 3 {
		client, server := connect(t, loopback.Pair)
		wait := later(func() (int, error) {
			n, err := server.Write(reply)
			return n, errors.Join(err, server.Close())
		})
		// The server reads none of this, which would reset a bare socket.
		write(t, client, []byte("unread"))
		got := make([]byte, len(reply)-50_000)
		_, err := io.ReadFull(client, got)
		require.NoError(t, err)
		_, err = wait()
		require.NoError(t, err)
		require.NoError(t, client.CloseWrite())
		rest, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(reply, append(got, rest...)))
	}
}

func TestCloseStopsAPeerThatKeepsSending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, pipe)
		go io.Copy(io.Discard, server)
		require.NoError(t, client.Close())
		_, err := server.Write(make([]byte, 17<<20))
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

func TestHalfCloseAndASlowReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, pipe)
		go func() {
			request, _ := io.ReadAll(server)
			time.Sleep(time.Hour)
			server.Write(request)
			server.Close()
		}()
		write(t, client, []byte("request"))
		require.NoError(t, errors.Join(client.CloseWrite(), client.SetWriteDeadline(past), client.CloseWrite()))
		_, err := client.Write([]byte("more"))
		assert.ErrorIs(t, err, conn.ErrWriteClosed)
		reply, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Equal(t, "request", string(reply))
		assert.NoError(t, client.Close())
	})
}

func TestAbortIsACut(t *testing.T) {
	client, server := connect(t, loopback.Pair)
	write(t, client, []byte("partial"))
	require.NoError(t, client.Abort())
	got, err := io.ReadAll(server)
	assert.Equal(t, "partial", string(got))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestCloseAfterABadRecordIsACut(t *testing.T) {
	client, server := connect(t, loopback.Pair)
	write(t, client.NetConn(), []byte("junk"))
	_, err := server.Read(make([]byte, 1))
	require.ErrorIs(t, err, conn.ErrRecord)
	require.NoError(t, server.Close())
	_, err = io.ReadAll(client)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestCloseDuringAReadThatNoDeadlineStops(t *testing.T) {
	client, server, raw := overSocket(t)
	raw.deadlines = func() error { return nil }
	wait := later(func() (int, error) { return client.Read(make([]byte, 1)) })
	write(t, server.NetConn(), nil) // returns once the client reads
	waitServer := later(func() ([]byte, error) { return io.ReadAll(server) })
	require.NoError(t, client.Close())
	_, err := waitServer()
	assert.NoError(t, errors.Join(err, server.Close()))
	_, err = wait()
	assert.ErrorIs(t, err, net.ErrClosed)
}

// A process that exits after Close must leave nothing unread in its socket.
func TestCloseReadsAnEndThatHasCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(t)
		raw := tapped(&socket{Conn: a, closed: make(chan struct{})})
		client, server := upgradeBoth(t, raw, b, config())
		go server.CloseWrite()
		go io.Copy(io.Discard, server)
		write(t, client, random(100_000))
		var read atomic.Bool
		raw.r = readerFunc(func(p []byte) (int, error) {
			time.Sleep(100 * time.Microsecond)
			defer read.Store(true)
			return a.Read(p)
		})
		require.NoError(t, client.Close())
		assert.True(t, read.Load())
	})
}

func TestCloseReportsDataLostInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, pipe)
		require.NoError(t, client.SetDeadline(time.Now().Add(time.Second)))
		_, err := client.Write([]byte("counted"))
		requireTimeout(t, err)
		require.NoError(t, errors.Join(client.SetDeadline(time.Time{}), server.Abort()))
		synctest.Wait()
		assert.ErrorIs(t, client.Close(), io.ErrClosedPipe)
	})
}

// The second Write waits behind the background flush, or does that work itself.
func TestCloseDuringAWriteThatGoesOnAfterATimeout(t *testing.T) {
	client, server := connect(t, pipe)
	data := random(1 << 20)
	n := 0
	for n == 0 {
		require.NoError(t, client.SetDeadline(time.Now().Add(time.Millisecond)))
		n, _ = client.Write(data)
	}
	require.NoError(t, client.SetDeadline(time.Time{}))
	wait := later(func() (int, error) { return client.Write(data[n:]) })
	require.Eventually(t, func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("conn.(*Conn).Write("))
	}, patience, 10*time.Millisecond)
	require.NoError(t, client.Close())
	_, err := wait()
	assert.ErrorIs(t, err, net.ErrClosed)
	_, err = io.ReadAll(server)
	assert.Equal(t, io.ErrUnexpectedEOF, err)
}
