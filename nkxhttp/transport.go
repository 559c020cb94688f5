package nkxhttp

import (
	"net/http"
	"slices"
	"time"

	"github.com/neuralkx/neuralkx/conn"
)

// These are the values of [http.DefaultTransport].
const (
	maxIdleConns          = 100
	expectContinueTimeout = time.Second
)

// NewTransport returns a transport that sends every request through the channel,
// and keeps a copy of cfg. An http and an https URL differ only in their default
// port, and neither uses TLS. The proxy variables of the environment are ignored.
// A request for a server without the key, also after a redirect, fails with the
// error of its handshake, and no part of it is sent.
//
// If cfg.Protocols lists "h2", the transport speaks HTTP/2 to each server that
// chooses it. A request with an Upgrade header, as for a WebSocket, always gets
// HTTP/1.1.
//
// The transport's fields may be changed before its first request, except for
// DialContext and DialTLSContext, which are the channel; see [NewDialerTransport].
// A Clone keeps the channel, and speaks HTTP/1.1 only.
func NewTransport(cfg *conn.Config) *http.Transport {
	return NewDialerTransport(conn.Dialer{Config: cfg})
}

// NewDialerTransport is [NewTransport] over d.NetDial, such as for a Unix socket
// or a SOCKS proxy beneath the channel.
func NewDialerTransport(d conn.Dialer) *http.Transport {
	var protocols []string
	if d.Config != nil { // the Dialer reports a nil one
		protocols = d.Config.Protocols
	}
	http1 := offering(d, slices.DeleteFunc(slices.Clone(protocols), func(p string) bool { return p == protocolHTTP2 }))
	t := &http.Transport{
		DialContext:           http1.DialContext,
		DialTLSContext:        http1.DialContext,
		MaxIdleConns:          maxIdleConns,
		IdleConnTimeout:       clientIdleTimeout,
		ExpectContinueTimeout: expectContinueTimeout,
	}
	if slices.Contains(protocols, protocolHTTP2) {
		addHTTP2(t, offering(d, slices.Clone(protocols)))
	}
	return t
}

// offering returns d with a Config of its own, which lists these protocols.
func offering(d conn.Dialer, protocols []string) *conn.Dialer {
	if d.Config != nil {
		cfg := *d.Config
		cfg.Protocols = protocols
		d.Config = &cfg
	}
	return &d
}
