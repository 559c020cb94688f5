package conn_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
)

func renewing(t testing.TB, over transport, after, heartbeat time.Duration) (client, server *conn.Conn) {
	cfg := config()
	cfg.RenewAfter, cfg.Heartbeat = after, heartbeat
	a, b := over(t)
	client, server = upgradeBoth(t, a, b, cfg)
	t.Cleanup(func() { client.Abort(); server.Abort() })
	return client, server
}

func TestKeysRenewAtTheirDefaultAge(t *testing.T) {
	for hybrid, want := range map[conn.Hybrid]int{conn.X25519MLKEM768: 4, conn.X25519: 4, conn.InsecureNeuralOnly: 0} {
		synctest.Test(t, func(t *testing.T) {
			cfg := config()
			cfg.Hybrid = hybrid
			a, b := pipe(t)
			client, server := upgradeBoth(t, a, b, cfg)
			before, err := client.ExportKeyingMaterial("label", nil, 32)
			require.NoError(t, err)
			for range 10 * 60 {
				exchange(t, client, server)
				time.Sleep(time.Second)
			}
			assert.Equal(t, want, client.State().Renewals)
			assert.Equal(t, client.State(), server.State())
			after, err := server.ExportKeyingMaterial("label", nil, 32)
			require.NoError(t, err)
			assert.Equal(t, before, after)
		})
	}
}

func TestOneWayDataRenewsOnlyWithHeartbeats(t *testing.T) {
	for _, heartbeat := range []time.Duration{0, time.Second} {
		for _, sender := range []conn.Role{conn.Client, conn.Server} {
			for _, halfClosed := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					var ends [2]*conn.Conn
					ends[conn.Client], ends[conn.Server] = renewing(t, pipe, 10*time.Second, heartbeat)
					from, to := ends[sender], ends[1-sender]
					if halfClosed {
						go to.CloseWrite()
					}
					wait := readAll(to)
					for range 1000 { // and the sender never reads
						write(t, from, []byte{1})
						time.Sleep(100 * time.Millisecond)
					}
					require.NoError(t, from.CloseWrite())
					got, err := wait()
					require.NoError(t, err)
					assert.Len(t, got, 1000)
					if heartbeat == 0 {
						assert.Zero(t, to.State().Renewals)
					} else {
						assert.GreaterOrEqual(t, to.State().Renewals, 6)
					}
				})
			}
		}
	}
}

func TestEndingAtEveryStepOfARenewal(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		for steps := range 7 {
			for first := range 2 {
				for _, halfClose := range []bool{false, true} {
					var ends [2]*conn.Conn
					ends[0], ends[1] = renewing(t, over, time.Nanosecond, 0)
					// Each write carries the next step, which the peer has read for all but the last.
					var written, read [2]int
					var writing func() error
					for i := range steps {
						if i > 0 {
							_, err := io.ReadFull(ends[i%2], make([]byte, 1))
							require.NoError(t, errors.Join(err, writing()))
							read[i%2]++
						}
						writing = soon(func() error { _, err := ends[i%2].Write([]byte{1}); return err })
						written[i%2]++
					}
					rest := [2]func() ([]byte, error){readAll(ends[0]), readAll(ends[1])}
					if steps > 0 {
						require.NoError(t, writing())
					}
					if halfClose {
						require.NoError(t, ends[first].CloseWrite())
					}
					if steps > 0 && steps%2 == first || halfClose { // it has something to read first
						require.NoError(t, ends[1-first].CloseWrite())
						_, err := rest[first]()
						require.NoError(t, err)
					}
					wait := shutdown(t, ends[first])
					got, err := rest[1-first]()
					require.NoError(t, err)
					assert.Equal(t, written[first], read[1-first]+len(got))
					assert.NoError(t, errors.Join(ends[1-first].Shutdown(t.Context()), wait()))
				}
			}
		}
	})
}

// pourUntil writes pattern with short deadlines until enough, and ends the stream.
func pourUntil(c *conn.Conn, rng *rand.Rand, enough func() bool) (total int, err error) {
	for !enough() {
		at := total % (len(pattern) / 2)
		c.SetWriteDeadline(time.Now().Add(time.Duration(rng.IntN(2000)) * time.Microsecond))
		n, err := c.Write(pattern[at:min(at+1<<rng.IntN(19), len(pattern)/2)])
		if total += n; err != nil && !os.IsTimeout(err) {
			return total, err
		}
	}
	c.SetWriteDeadline(time.Time{})
	_, err = c.Write(nil)
	return total, errors.Join(err, c.CloseWrite())
}

func checkPoured(c net.Conn, rng *rand.Rand) (total int, err error) {
	buf := make([]byte, 1<<18)
	for err == nil || os.IsTimeout(err) {
		at := total % (len(pattern) / 2)
		c.SetReadDeadline(time.Now().Add(time.Duration(rng.IntN(2000)) * time.Microsecond))
		var n int
		n, err = c.Read(buf[:min(1<<rng.IntN(19), len(pattern)/2-at)])
		if total += n; !bytes.Equal(buf[:n], pattern[at:][:n]) {
			return total, errors.New("wrong bytes")
		}
	}
	return total, err
}

func TestRenewalEveryMillisecondUnderLoad(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		client, server := renewing(t, over, time.Millisecond, 0)
		enough := func() bool { return client.State().Renewals >= scale(20, 2000) }
		var all sync.WaitGroup
		for i, c := range [][2]*conn.Conn{{client, server}, {server, client}} {
			all.Go(func() {
				wait := later(func() (int, error) { return checkPoured(c[1], rand.New(rand.NewPCG(1, uint64(i)))) })
				written, err := pourUntil(c[0], rand.New(rand.NewPCG(2, uint64(i))), enough)
				assert.NoError(t, err)
				read, err := wait()
				assert.Equal(t, io.EOF, err)
				assert.Equal(t, written, read)
			})
		}
		all.Wait()
		wait := shutdown(t, client)
		assert.NoError(t, errors.Join(server.Shutdown(t.Context()), wait()))
	})
}
