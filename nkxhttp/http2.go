package nkxhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/neuralkx/neuralkx/conn"
)

const (
	protocolHTTP2 = "h2"

	// declinedFor is how long a server that did not choose HTTP/2 is not asked
	// again. Asking costs a connection that carries no request.
	declinedFor = 5 * time.Minute
)

var errDeclined = errors.New("nkxhttp: the server did not choose HTTP/2")

// An http2Path takes the requests of a transport that can go by HTTP/2, and
// leaves it the rest. An http.Transport can choose a version for each connection
// only on a *tls.Conn, so HTTP/2 needs a second transport that speaks nothing else.
type http2Path struct {
	http1    *http.Transport
	dialer   *conn.Dialer
	declined sync.Map // the set of origins that did not choose HTTP/2

	mu    sync.Mutex
	http2 *http.Transport // made at the first request, from http1's fields as they are then
}

type origin struct{ scheme, host string }

func addHTTP2(t *http.Transport, d *conn.Dialer) {
	// Transport.CloseIdleConnections reaches what is registered for https only if
	// that is the one exported field of a struct, as in golang.org/x/net/http2.
	path := struct{ http.RoundTripper }{&http2Path{http1: t, dialer: d}}
	t.RegisterProtocol("http", path)
	t.RegisterProtocol("https", path)
}

// RoundTrip returns http.ErrSkipAltProtocol for a request that needs HTTP/1.1.
func (p *http2Path) RoundTrip(req *http.Request) (*http.Response, error) {
	server := origin{req.URL.Scheme, req.URL.Host}
	if _, declined := p.declined.Load(server); declined || req.Header.Get("Upgrade") != "" || p.http1.Proxy != nil {
		return nil, http.ErrSkipAltProtocol
	}

	attempt, body := asHTTPS(req), (*heldBody)(nil)
	if req.Body != nil && req.Body != http.NoBody {
		body = &heldBody{body: req.Body, held: true}
		attempt.Body = body
	}
	resp, err := p.transport().RoundTrip(attempt)
	if errors.Is(err, errDeclined) {
		if _, known := p.declined.LoadOrStore(server, nil); !known {
			time.AfterFunc(declinedFor, func() { p.declined.Delete(server) })
		}
		return nil, http.ErrSkipAltProtocol
	}
	if body != nil {
		body.release()
	}
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

// asHTTPS returns a copy of req for the same host and port, with the scheme https.
// Only that scheme lets net/http go straight to an open HTTP/2 connection. A
// handler cannot tell the difference.
func asHTTPS(req *http.Request) *http.Request {
	r := new(*req)
	if req.URL.Scheme == "http" && req.URL.Host != "" {
		r.URL, r.Host = new(*req.URL), cmp.Or(req.Host, req.URL.Host)
		r.URL.Scheme = "https"
		if r.URL.Port() == "" {
			r.URL.Host = net.JoinHostPort(r.URL.Hostname(), "80")
		}
	}
	return r
}

func (p *http2Path) transport() *http.Transport {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.http2 == nil {
		t := p.http1.Clone()
		t.DialContext, t.DialTLSContext = p.dial, p.dial
		t.Protocols, t.TLSNextProto = new(http.Protocols), nil
		t.Protocols.SetUnencryptedHTTP2(true) // the encryption is beneath net/http
		p.http2 = t
	}
	return p.http2
}

func (p *http2Path) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	c, err := p.dialer.DialContext(ctx, network, addr)
	if err == nil && c.(*conn.Conn).State().Protocol != protocolHTTP2 {
		c.Close()
		return nil, errDeclined
	}
	return c, err
}

func (p *http2Path) CloseIdleConnections() {
	p.mu.Lock()
	t := p.http2
	p.mu.Unlock()
	if t != nil {
		t.CloseIdleConnections()
	}
}

// A heldBody puts off the Close of a request's body until it is first read or
// released. A transport closes the body when its dial fails, and after
// errDeclined HTTP/1.1 has yet to send it.
type heldBody struct {
	body io.ReadCloser

	mu           sync.Mutex
	held, closed bool
}

func (b *heldBody) Read(p []byte) (int, error) {
	b.release()
	return b.body.Read(p)
}

func (b *heldBody) Close() error {
	b.mu.Lock()
	b.closed = true
	held := b.held
	b.mu.Unlock()
	if held {
		return nil
	}
	return b.body.Close()
}

// release carries out a Close that was put off, and lets later ones through.
func (b *heldBody) release() {
	b.mu.Lock()
	owed := b.held && b.closed
	b.held = false
	b.mu.Unlock()
	if owed {
		b.body.Close()
	}
}
