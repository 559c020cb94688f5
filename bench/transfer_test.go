package bench

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/handshake"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
)

// established returns both ends of a new connection over loopback TCP.
func established(b *testing.B, ch channel) (client, server net.Conn) {
	rawClient, rawServer := loopback.Pair(b)
	failed := make(chan error)
	go func() {
		var err error
		server, err = ch.server(rawServer)
		failed <- err
	}()
	client, err := ch.client(rawClient)
	require.NoError(b, err)
	require.NoError(b, <-failed)
	return client, server
}

func streams(b *testing.B) []channel {
	return []channel{
		stdTLS(b, true, false),
		ours("neuralkx", conn.Config{}),
		ours("neuralkx-chacha", conn.Config{Ciphers: []conn.Cipher{conn.ChaCha20Poly1305}}),
		plainTCP(),
	}
}

// stream times send, of size bytes, until the peer's receive has had them all.
func stream(b *testing.B, ch channel, size int, send func(net.Conn) error, receive func(net.Conn) int64) {
	client, server := established(b, ch)
	received := make(chan int64)
	go func() { received <- receive(server) }()
	b.SetBytes(int64(size))
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		if err := send(client); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, client.(interface{ CloseWrite() error }).CloseWrite())
	require.Equal(b, int64(b.N)*int64(size), <-received)
}

func write(c net.Conn, p []byte) error {
	_, err := c.Write(p)
	return err
}

// pour streams writes of one size to a peer that reads in another.
func pour(b *testing.B, channels []channel, writeSize, readSize int) {
	out, in := make([]byte, writeSize), make([]byte, readSize)
	eachChannel(b, channels, func(b *testing.B, ch channel) {
		stream(b, ch, writeSize, func(c net.Conn) error { return write(c, out) }, func(c net.Conn) (total int64) {
			for {
				n, err := c.Read(in)
				if total += int64(n); err != nil {
					return total
				}
			}
		})
	})
}

// BenchmarkWrite has a peer that reads in the size of the writes, or 32 KiB if
// that is more.
func BenchmarkWrite(b *testing.B) {
	for _, size := range []int{1, 100, 1400, 16 << 10, 50_001, 1 << 20, 16 << 20} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) { pour(b, streams(b), size, max(size, 32<<10)) })
	}
}

// BenchmarkRead has writes of 700 kB, and readers of many sizes.
func BenchmarkRead(b *testing.B) {
	for _, size := range []int{4 << 10, 16 << 10, 50_000, 200_000, 1 << 20} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) { pour(b, streams(b)[:2], 700_000, size) })
	}
}

// BenchmarkRenewal streams in both directions, as renewals need. The default
// interval is too long to see one, so its cost follows from a shorter one's.
func BenchmarkRenewal(b *testing.B) {
	for _, after := range []time.Duration{24 * time.Hour, 0, 10 * time.Millisecond} {
		b.Run(fmt.Sprint("after=", cmp.Or(after, handshake.DefaultRenewAfter)), func(b *testing.B) {
			client, server := established(b, ours("", conn.Config{RenewAfter: after}))
			request := make([]byte, 100_000)
			go echo(server, make([]byte, len(request)))
			b.SetBytes(2 * int64(len(request)))
			loop(b, func() error { return ask(client, request) })
			b.ReportMetric(float64(client.(*conn.Conn).State().Renewals)/b.Elapsed().Seconds(), "renewals/s")
		})
	}
}

// BenchmarkCopy has io.Copy at both ends, from a plain reader to a plain writer.
func BenchmarkCopy(b *testing.B) {
	data := make([]byte, 4<<20)
	eachChannel(b, streams(b), func(b *testing.B, ch channel) {
		stream(b, ch, len(data), func(c net.Conn) error {
			_, err := io.Copy(c, struct{ io.Reader }{bytes.NewReader(data)})
			return err
		}, func(c net.Conn) int64 {
			n, _ := io.Copy(struct{ io.Writer }{io.Discard}, c)
			return n
		})
	})
}

// echo answers each request with itself.
func echo(c net.Conn, request []byte) {
	for {
		if _, err := io.ReadFull(c, request); err != nil || write(c, request) != nil {
			return
		}
	}
}

func ask(c net.Conn, request []byte) error {
	if err := write(c, request); err != nil {
		return err
	}
	_, err := io.ReadFull(c, request)
	return err
}

// BenchmarkRequestReply sends a request and waits for a reply of the same size.
func BenchmarkRequestReply(b *testing.B) {
	for _, size := range []int{100, 3000, 100_000} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			eachChannel(b, streams(b), func(b *testing.B, ch channel) {
				client, server := established(b, ch)
				go echo(server, make([]byte, size))
				request := make([]byte, size)
				loop(b, func() error { return ask(client, request) })
			})
		})
	}
}

// BenchmarkIdleHeap reports the heap of one end, its socket included, that has
// moved some bytes each way and now waits in Read.
func BenchmarkIdleHeap(b *testing.B) {
	const pairs = 200
	for _, size := range []int{100, 10_000, 1 << 20} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			eachChannel(b, streams(b), func(b *testing.B, ch channel) {
				request, reply := make([]byte, size), make([]byte, size)
				before := liveHeap()
				for range pairs {
					client, server := established(b, ch)
					go func() {
						if _, err := io.ReadFull(server, reply); err == nil && write(server, reply) == nil {
							_, _ = server.Read(make([]byte, 1))
						}
					}()
					require.NoError(b, ask(client, request))
					go client.Read(make([]byte, 1))
				}
				time.Sleep(50 * time.Millisecond)
				heap := float64(liveHeap()-before) / (2 * pairs)
				runtime.KeepAlive([][]byte{request, reply})
				for b.Loop() { // so that the above runs once
				}
				b.ReportMetric(heap, "B/conn")
				b.ReportMetric(0, "ns/op")
			})
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
