package bench

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/certs"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
	"github.com/neuralkx/neuralkx/nkxhttp"
)

// An httpSite answers each request with a body of a fixed size.
type httpSite struct {
	version   int
	resume    bool
	body      []byte
	resumed   atomic.Bool // of the last request's connection
	transport *http.Transport
	url       string
}

func (s *httpSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	peer, _ := nkxhttp.Peer(r)
	s.resumed.Store(peer.Resumed || r.TLS != nil && r.TLS.DidResume)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Write(s.body)
}

func (s *httpSite) startOurs(b *testing.B) {
	cfg := &conn.Config{Keys: []authseed.Key{authseed.Generate()}, DisableResumption: !s.resume}
	if s.version == 2 {
		cfg.Protocols = []string{"h2"}
	}
	l, err := conn.NewListener(loopback.Listen(b), cfg)
	require.NoError(b, err)
	server := nkxhttp.NewServer(s)
	b.Cleanup(func() { server.Close() })
	go server.Serve(l)
	s.transport, s.url = nkxhttp.NewTransport(cfg), "http://"+l.Addr().String()
}

// startTLS sets the same timeouts as package nkxhttp.
func (s *httpSite) startTLS(b *testing.B) {
	clientTLS, serverTLS := certs.Configs(b, true, s.resume)
	serverTLS.SessionTicketsDisabled = !s.resume
	l, like := loopback.Listen(b), nkxhttp.NewServer(s)
	server := &http.Server{Handler: s, TLSConfig: serverTLS, ReadHeaderTimeout: like.ReadHeaderTimeout, IdleTimeout: like.IdleTimeout}
	b.Cleanup(func() { server.Close() })
	go server.ServeTLS(l, "", "")
	s.transport = &http.Transport{TLSClientConfig: clientTLS, ForceAttemptHTTP2: s.version == 2, IdleConnTimeout: nkxhttp.NewTransport(nil).IdleConnTimeout}
	s.url = "https://" + l.Addr().String()
}

func (s *httpSite) get() error {
	resp, err := (&http.Client{Transport: s.transport}).Get(s.url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	if err == nil && (int(n) != len(s.body) || resp.ProtoMajor != s.version) {
		err = fmt.Errorf("got %d bytes by %s", n, resp.Proto)
	}
	return err
}

func eachHTTPSite(b *testing.B, name string, resume bool, size int, run func(*testing.B, *httpSite)) {
	for version := 1; version <= 2; version++ {
		for _, impl := range []struct {
			name  string
			start func(*httpSite, *testing.B)
		}{{"neuralkx", (*httpSite).startOurs}, {"tls-mutual", (*httpSite).startTLS}} {
			b.Run(fmt.Sprintf("%s/http=%d/impl=%s", name, version, impl.name), func(b *testing.B) {
				s := &httpSite{version: version, resume: resume, body: make([]byte, size)}
				impl.start(s, b)
				defer s.transport.CloseIdleConnections()
				run(b, s)
			})
		}
	}
}

// BenchmarkHTTPConnect makes each request on a new connection.
func BenchmarkHTTPConnect(b *testing.B) {
	for _, resume := range []bool{false, true} {
		eachHTTPSite(b, fmt.Sprint("resumed=", resume), resume, 100, func(b *testing.B, s *httpSite) {
			s.transport.DisableKeepAlives = true
			require.NoError(b, s.get())
			loop(b, s.get)
			require.Equal(b, resume, s.resumed.Load())
		})
	}
}

// BenchmarkHTTPRequest makes one request at a time on an open connection.
func BenchmarkHTTPRequest(b *testing.B) {
	for _, size := range []int{100, 30_000, 1 << 20} {
		eachHTTPSite(b, fmt.Sprint("bytes=", size), false, size, func(b *testing.B, s *httpSite) {
			require.NoError(b, s.get())
			loop(b, s.get)
		})
	}
}
