package conn_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	key  = authseed.Generate()
	past = time.Unix(1, 0)
)

// patience is for what should come at once, on a machine that may be busy.
const patience = 30 * time.Second

func config() *conn.Config {
	return &conn.Config{Keys: []authseed.Key{key}, HandshakeTimeout: 2 * patience, DisableResumption: true}
}

type transport func(testing.TB) (client, server net.Conn)

func pipe(t testing.TB) (client, server net.Conn) {
	client, server = net.Pipe()
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func eachTransport(t *testing.T, test func(*testing.T, transport)) {
	t.Run("pipe", func(t *testing.T) { test(t, pipe) })
	t.Run("tcp", func(t *testing.T) { test(t, loopback.Pair) })
}

// later runs f beside the test, and returns what waits for its result.
func later[T any](f func() (T, error)) func() (T, error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = f()
	}()
	return func() (T, error) {
		<-done
		return value, err
	}
}

func start(ctx context.Context, raw net.Conn, role conn.Role, cfg *conn.Config) func() (*conn.Conn, error) {
	return later(func() (*conn.Conn, error) { return conn.Upgrade(ctx, raw, role, cfg) })
}

func upgradeBoth(t testing.TB, rawClient, rawServer net.Conn, cfg *conn.Config) (client, server *conn.Conn) {
	t.Helper()
	waitServer := start(t.Context(), rawServer, conn.Server, cfg)
	client, err := conn.Upgrade(t.Context(), rawClient, conn.Client, cfg)
	require.NoError(t, err)
	server, err = waitServer()
	require.NoError(t, err)
	return client, server
}

func connect(t testing.TB, over transport) (client, server *conn.Conn) {
	t.Helper()
	rawClient, rawServer := over(t)
	return upgradeBoth(t, rawClient, rawServer, config())
}

// A tap is a transport whose reading and writing a test can replace.
type tap struct {
	net.Conn
	r io.Reader
	w io.Writer
}

func tapped(c net.Conn) *tap { return &tap{c, c, c} }

func (t *tap) Read(p []byte) (int, error)  { return t.r.Read(p) }
func (t *tap) Write(p []byte) (int, error) { return t.w.Write(p) }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A recording is a connection on which the client has written some messages and
// then the end, none of it delivered.
type recording struct {
	client, server       *conn.Conn
	rawClient, rawServer *tap
	records              [][]byte
}

func record(t testing.TB, messages ...string) *recording {
	a, b := pipe(t)
	r := &recording{rawClient: tapped(a), rawServer: tapped(b)}
	r.client, r.server = upgradeBoth(t, r.rawClient, r.rawServer, config())
	r.rawServer.w = io.Discard
	r.rawClient.w = writerFunc(func(p []byte) (int, error) {
		r.records = append(r.records, bytes.Clone(p))
		return len(p), nil
	})
	for _, m := range messages {
		_, err := io.WriteString(r.client, m)
		require.NoError(t, err)
	}
	require.NoError(t, r.client.CloseWrite())
	return r
}

func (r *recording) wire() []byte { return bytes.Join(r.records, nil) }

// deliver returns all that the server reads from wire.
func (r *recording) deliver(wire []byte) (string, error) {
	r.rawServer.r = bytes.NewReader(wire)
	got, err := io.ReadAll(r.server)
	return string(got), err
}

func random(n int) []byte {
	b := make([]byte, n)
	rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func write(t testing.TB, c net.Conn, p []byte) {
	t.Helper()
	n, err := c.Write(p)
	require.NoError(t, err)
	require.Equal(t, len(p), n)
}

// exchange checks that a connection works in both directions.
func exchange(t testing.TB, a, b net.Conn) {
	t.Helper()
	for range 2 {
		wait := later(func() (int, error) { return a.Write([]byte("ping")) })
		got := make([]byte, 4)
		_, err := io.ReadFull(b, got)
		require.NoError(t, err)
		require.Equal(t, "ping", string(got))
		_, err = wait()
		require.NoError(t, err)
		a, b = b, a
	}
}

func requireTimeout(t testing.TB, err error) {
	t.Helper()
	e, ok := err.(net.Error)
	require.True(t, ok && e.Timeout(), "%v is not an unwrapped timeout", err)
}

// memory returns the bytes of live heap, and of stacks.
func memory() (heap, stacks int64) {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc), int64(stats.StackInuse)
}
