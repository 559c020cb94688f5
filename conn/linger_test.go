package conn_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

func overWatchedPipe(t *testing.T) (client, server *conn.Conn, raw *watched) {
	a, b := pipe(t)
	raw = watch(a)
	client, server = upgradeBoth(t, raw, b, config())
	return client, server, raw
}

// A pipe cannot say what is delivered, so only these two can end its linger.
func TestLingerEndsWhenThePeerClosesOrNothingMoves(t *testing.T) {
	for peerCloses, want := range map[bool]time.Duration{true: time.Minute, false: 5 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			client, server, raw := overWatchedPipe(t)
			wait := readAll(server)
			begin := time.Now()
			require.NoError(t, client.Close())
			assert.Zero(t, time.Since(begin))
			_, err := wait()
			assert.NoError(t, err)
			if time.Sleep(time.Minute); peerCloses {
				assert.NoError(t, server.Close())
			}
			<-raw.closed
			assert.Equal(t, want, time.Since(begin))
		})
	}
}

func TestLingerLastsWhileAReaderMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pipe(t)
		slow := tapped(b)
		client, server := upgradeBoth(t, a, slow, config())
		slow.r = readerFunc(func(p []byte) (int, error) {
			time.Sleep(time.Minute)
			return b.Read(p[:min(len(p), 8<<10)])
		})
		require.NoError(t, client.SetWriteDeadline(time.Now().Add(time.Second)))
		n, err := client.Write(make([]byte, 1<<20))
		requireTimeout(t, err)
		require.NoError(t, client.Close())
		got, _ := io.ReadAll(server)
		assert.Len(t, got, n)
		server.Close()
	})
}

// These take real time, since only a real socket can be reset.
func TestLingerOnSockets(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes ten seconds")
	}
	sendAndClose := func(t *testing.T, c *conn.Conn, data []byte) {
		wait := soon(func() error {
			_, err := c.Write(data)
			return errors.Join(err, c.Close())
		})
		t.Cleanup(func() { assert.NoError(t, wait()) })
	}
	var all sync.WaitGroup
	defer all.Wait()
	run := func(name string, test func(*testing.T)) { all.Go(func() { t.Run(name, test) }) }

	for _, size := range []int{10_000, 1 << 20} { // delivered before the peer wakes, and not
		run("a late half-close", func(t *testing.T) {
			client, server := connect(t, loopback.Pair)
			data := random(size)
			sendAndClose(t, client, data)
			time.Sleep(6 * time.Second)
			require.NoError(t, server.CloseWrite())
			time.Sleep(100 * time.Millisecond) // for the reset, if one comes
			got, err := io.ReadAll(server)
			assert.NoError(t, errors.Join(err, server.Close()))
			assert.True(t, bytes.Equal(data, got))
		})
	}
	run("a slow reader that answers", func(t *testing.T) {
		client, server := connect(t, loopback.Pair)
		data := random(2 << 20)
		sendAndClose(t, client, data)
		var got bytes.Buffer
		var err error
		for err == nil {
			time.Sleep(time.Second / 2)
			_, _ = server.Write([]byte("go on")) // fails once everything is delivered
			_, err = io.CopyN(&got, server, 100<<10)
		}
		assert.Equal(t, io.EOF, err)
		assert.True(t, bytes.Equal(data, got.Bytes()))
	})
	run("a full Unix socket", func(t *testing.T) {
		client, server := connect(t, unixSocket)
		written := fill(t, client)
		assert.ErrorIs(t, client.Close(), os.ErrDeadlineExceeded, "a process that exited now would cut the stream")
		got, err := io.ReadAll(server)
		assert.NoError(t, errors.Join(err, server.Close()))
		assert.Len(t, got, written)
	})
	run("heartbeats behind a proxy", func(t *testing.T) {
		client, server := renewing(t, viaProxy, 0, time.Second/2)
		sendAndClose(t, client, random(1<<20))
		time.Sleep(8 * time.Second)
		got, err := io.ReadAll(server)
		assert.NoError(t, err)
		assert.Len(t, got, 1<<20)
	})
}

// fill writes until a Unix socket has no room for one more record, and leaves
// nothing owed. Such a socket takes a short write whole or not at all.
func fill(t *testing.T, c *conn.Conn) (written int) {
	probe, peer := unixSocket(t)
	defer peer.Close()
	for err := error(nil); err == nil; written++ {
		require.NoError(t, probe.SetWriteDeadline(time.Now().Add(time.Second)))
		_, err = probe.Write(make([]byte, 21))
	}
	for range written - 1 {
		write(t, c, []byte{1})
	}
	return written - 1
}

// viaProxy acknowledges data before the peer has it, and drops it at a reset.
func viaProxy(t testing.TB) (client, server net.Conn) {
	client, near := loopback.Pair(t)
	far, server := loopback.Pair(t)
	pass := func(dst, src net.Conn) {
		if _, err := io.Copy(writerFunc(dst.Write), readerFunc(src.Read)); err != nil {
			near.Close()
			far.Close()
		}
		dst.(*net.TCPConn).CloseWrite()
	}
	go pass(near, far)
	go pass(far, near)
	return client, server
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
		_ = client.CloseWrite() // fails if everything is delivered, and the server has let go
		rest, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(reply, append(got, rest...)))
	}
}

// On a fake clock, any sleep in Close would show.
func TestHTTPShutdownSpendsNoTimeOnIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		accepted := make(chan net.Conn)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Write(make([]byte, 10_000)) })}
		go server.Serve(&queueListener{accepted, sync.OnceFunc(func() { close(accepted) })})
		transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := connect(t, pipe)
			accepted <- server
			return client, nil
		}}
		for range scale(50, 1000) {
			response, err := (&http.Client{Transport: transport.Clone()}).Get("http://server/")
			require.NoError(t, err)
			_, err = io.Copy(io.Discard, response.Body)
			require.NoError(t, errors.Join(err, response.Body.Close()))
		}
		synctest.Wait()
		begin := time.Now()
		require.NoError(t, server.Shutdown(t.Context()))
		assert.Zero(t, time.Since(begin))
	})
}

type queueListener struct {
	conns chan net.Conn
	close func()
}

func (l *queueListener) Addr() net.Addr { return &net.UnixAddr{} }
func (l *queueListener) Close() error   { l.close(); return nil }

func (l *queueListener) Accept() (net.Conn, error) {
	if c, ok := <-l.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}
