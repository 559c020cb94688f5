package conn_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/cloudflare/circl/kem/mlkem/mlkem768"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/kx"
)

func TestNettest(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
			a, b = connect(t, over)
			return a, b, func() { a.(*conn.Conn).Abort(); b.(*conn.Conn).Abort() }, nil
		})
	})
}

func TestEveryAgreementAndCipher(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		for _, a := range []kx.KeyAgreement{kx.DefaultPPM(), kx.DefaultVVTPM(), kx.FromKEM(mlkem768.Scheme())} {
			for _, cipher := range []conn.Cipher{conn.AES256GCM, conn.ChaCha20Poly1305} {
				cfg := config()
				cfg.Agreements, cfg.Ciphers = []kx.KeyAgreement{a}, []conn.Cipher{cipher}
				rawClient, rawServer := over(t)
				counted, writes := tapped(rawClient), 0
				counted.w = writerFunc(func(p []byte) (int, error) { writes++; return rawClient.Write(p) })
				client, server := upgradeBoth(t, counted, rawServer, cfg)
				assert.Equal(t, client.State(), server.State())
				assert.Equal(t, a.Name(), client.State().Agreement)
				assert.Equal(t, cipher, client.State().Cipher)
				assert.Equal(t, (client.State().Flights+1)/2, writes, "one write for each flight")
				exchange(t, client, server)
			}
		}
	})
}

func TestEveryRefusalReachesBothEnds(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		for want, change := range map[error]func(*conn.Config){
			conn.ErrAuthentication: func(c *conn.Config) { c.Keys = []authseed.Key{authseed.Generate()} },
			conn.ErrServerName:     func(c *conn.Config) { c.ServerName = "another node" },
			conn.ErrHybrid:         func(c *conn.Config) { c.Hybrid = conn.InsecureNeuralOnly },
			conn.ErrNoCipher:       func(c *conn.Config) { c.Ciphers = []conn.Cipher{conn.AES256GCM} },
			conn.ErrNoAgreement:    func(c *conn.Config) { c.Agreements = []kx.KeyAgreement{kx.FromKEM(mlkem768.Scheme())} },
		} {
			client, server := config(), config()
			server.Ciphers = []conn.Cipher{conn.ChaCha20Poly1305}
			change(client)
			rawClient, rawServer := over(t)
			waitServer := start(t.Context(), rawServer, conn.Server, server)
			c, err := conn.Upgrade(t.Context(), rawClient, conn.Client, client)
			assert.Nil(t, c)
			assert.ErrorIs(t, err, want)
			_, err = waitServer()
			assert.ErrorIs(t, err, want)
			assert.Error(t, rawClient.SetDeadline(past), "the transport is closed")
		}
	})
}

func TestPeersThatSpeakSomethingElse(t *testing.T) {
	says := func(text string) func(net.Conn) {
		return func(c net.Conn) {
			go io.Copy(io.Discard, c)
			io.WriteString(c, text)
		}
	}
	for name, peer := range map[string]struct {
		run  func(net.Conn)
		want error
		hint string
	}{
		"HTTP":      {says("HTTP/1.1 400 Bad Request\r\n\r\n"), conn.ErrProtocol, "HTTP"},
		"TLS alert": {says("\x15\x03\x01\x00\x02\x02\x0a"), conn.ErrProtocol, "TLS"},
		"zeros":     {says("\x00\x00\x00\x00"), conn.ErrProtocol, "0x00"},
		"closes":    {func(c net.Conn) { c.Close() }, conn.ErrInterrupted, "handshake"},
	} {
		for _, role := range []conn.Role{conn.Client, conn.Server} {
			ours, theirs := pipe(t)
			go peer.run(theirs)
			_, err := conn.Upgrade(t.Context(), ours, role, config())
			assert.ErrorIs(t, err, peer.want, name)
			assert.ErrorContains(t, err, peer.hint, name)
			assert.NotErrorIs(t, err, io.EOF, name)
		}
	}

	ours, theirs := pipe(t)
	go tls.Client(theirs, &tls.Config{ServerName: "test"}).Handshake()
	_, err := conn.Upgrade(t.Context(), ours, conn.Server, config())
	assert.ErrorIs(t, err, conn.ErrProtocol)

	ours, theirs = pipe(t)
	go io.Copy(theirs, theirs)
	_, err = conn.Upgrade(t.Context(), ours, conn.Client, config())
	assert.ErrorIs(t, err, conn.ErrProtocol, "an echo")
}

func TestHandshakeTimeoutCoversSilenceAndTrickling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, role := range []conn.Role{conn.Client, conn.Server} {
			for _, trickle := range []string{"", "\xb1\x00\x10\x00 and on and on and on"} {
				ours, theirs := pipe(t)
				wait := later(func() (n int, err error) {
					for i := 0; i < len(trickle) && err == nil; i++ {
						time.Sleep(700 * time.Millisecond)
						n, err = theirs.Write([]byte{trickle[i]})
					}
					return n, err
				})
				begin := time.Now()
				_, err := conn.Upgrade(t.Context(), ours, role, &conn.Config{Keys: []authseed.Key{key}})
				assert.Equal(t, 10*time.Second, time.Since(begin))
				requireTimeout(t, err)
				for _, want := range []error{conn.ErrTimeout, os.ErrDeadlineExceeded, context.DeadlineExceeded} {
					assert.ErrorIs(t, err, want)
				}
				wait()
			}
		}
	})
}

func TestCancelAtEveryStep(t *testing.T) {
	cause := errors.New("shutting down")
	for _, role := range []conn.Role{conn.Client, conn.Server} {
		for step := int32(0); ; step++ {
			ctx, cancel := context.WithCancelCause(t.Context())
			raw, theirs := pipe(t)
			var calls atomic.Int32
			hook := func(f func([]byte) (int, error)) func([]byte) (int, error) {
				return func(p []byte) (int, error) {
					if calls.Add(1) == step {
						cancel(cause)
					}
					return f(p)
				}
			}
			if step == 0 {
				cancel(cause)
			}
			waitPeer := start(t.Context(), theirs, 1-role, config())
			c, err := conn.Upgrade(ctx, &tap{raw, readerFunc(hook(raw.Read)), writerFunc(hook(raw.Write))}, role, config())
			cancelled := ctx.Err() != nil
			cancel(nil)
			peer, _ := waitPeer()
			if !cancelled {
				require.NoError(t, err)
				require.Greater(t, step, int32(5))
				exchange(t, c, peer)
				break
			}
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorIs(t, err, cause)
		}
	}
}

func TestSuccessOutlivesContextAndTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		a, b := pipe(t)
		waitClient, waitServer := start(ctx, a, conn.Client, config()), start(ctx, b, conn.Server, config())
		client, err := waitClient()
		require.NoError(t, err)
		server, err := waitServer()
		require.NoError(t, err)
		time.Sleep(time.Hour)
		exchange(t, client, server)
	})
}

func TestOneByteAtATime(t *testing.T) {
	a, b := pipe(t)
	client, server := upgradeBoth(t, &tap{a, iotest.OneByteReader(a), a}, &tap{b, iotest.OneByteReader(b), b}, config())
	exchange(t, client, server)
}

func TestDataJoinedToTheLastFlight(t *testing.T) {
	for _, size := range []int{1, 1000, 100_000} {
		a, b := pipe(t)
		var held bytes.Buffer
		raw := tapped(a)
		raw.w = &held
		raw.r = readerFunc(func(p []byte) (int, error) {
			held.WriteTo(a)
			return a.Read(p)
		})
		waitServer := start(t.Context(), b, conn.Server, config())
		client, err := conn.Upgrade(t.Context(), raw, conn.Client, config())
		require.NoError(t, err)
		write(t, client, random(size))
		require.NoError(t, client.CloseWrite())
		go held.WriteTo(a)

		server, err := waitServer()
		require.NoError(t, err)
		got, err := io.ReadAll(server)
		require.NoError(t, err)
		assert.Equal(t, random(size), got)
	}
}

func TestBadArguments(t *testing.T) {
	raw, _ := pipe(t)
	_, err := conn.Upgrade(t.Context(), raw, conn.Client, nil)
	assert.ErrorIs(t, err, conn.ErrConfig)
	_, err = conn.Upgrade(t.Context(), nil, conn.Client, config())
	assert.ErrorIs(t, err, conn.ErrConfig)
	_, err = conn.NewListener(nil, config())
	assert.ErrorIs(t, err, conn.ErrConfig)
	for network, cfg := range map[string]*conn.Config{"udp": config(), "tcp": {}, "tcp4": nil} {
		_, err = conn.Dial(t.Context(), network, "127.0.0.1:0", cfg)
		assert.ErrorIs(t, err, conn.ErrConfig)
		_, err = conn.Listen(network, "127.0.0.1:0", cfg)
		assert.ErrorIs(t, err, conn.ErrConfig)
	}
}

func TestDialResumes(t *testing.T) {
	for network, addr := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		cfg := config()
		cfg.DisableResumption = false
		l, err := conn.Listen(network, addr, cfg)
		require.NoError(t, err)
		defer l.Close()
		for i := range 3 {
			client, server := dialAndAccept(t, l, cfg)
			assert.Equal(t, i > 0, client.State().Resumed)
			assert.Equal(t, client.State(), server.State())
		}
	}
}

func TestExporter(t *testing.T) {
	export := func(c *conn.Conn) []byte {
		b, err := c.ExportKeyingMaterial("label", []byte("context"), 40)
		require.NoError(t, err)
		return b
	}
	client, server := connect(t, pipe)
	other, _ := connect(t, pipe)
	assert.Equal(t, export(client), export(server))
	assert.NotEqual(t, export(client), export(other))
	_, err := client.ExportKeyingMaterial("", nil, -1)
	assert.ErrorIs(t, err, conn.ErrExportLength)
	assert.Equal(t, "neuralkx(pipe -> pipe)", fmt.Sprintf("%#v", client))
}
