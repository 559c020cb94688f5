// Package nkxhttp runs net/http over the channel of package [conn].
//
//	l, err := conn.Listen("tcp", ":7000", cfg)
//	go nkxhttp.NewServer(handler).Serve(l)
//
//	client := &http.Client{Transport: nkxhttp.NewTransport(cfg)}
//
// The two speak HTTP/2 if the handshake chooses "h2", which both ends must list
// in [conn.Config.Protocols], and HTTP/1.1 otherwise.
package nkxhttp

import (
	"context"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/neuralkx/neuralkx/conn"
)

const (
	readHeaderTimeout = 10 * time.Second

	// The server waits longer than the client, so that it does not close a
	// connection just as a request sets out on it.
	serverIdleTimeout = 2 * time.Minute
	clientIdleTimeout = 90 * time.Second
)

// A channel is a *conn.Conn, or a type that embeds one.
type channel interface{ State() conn.State }

// channelKey finds the channel in a request's context.
type channelKey struct{}

// NewServer returns a server of HTTP/1.1 and HTTP/2, to Serve on a listener from
// [conn.Listen] or [conn.NewListener]. That listener runs the handshakes, so its
// limits and its OnHandshakeError apply. A nil h is [http.DefaultServeMux].
//
// The server never serves in the clear. It closes each connection of any other
// listener unread, and says so once in its ErrorLog.
//
// It allows 10 seconds for a request's header, and closes a connection that has
// been idle for 2 minutes. Its fields may be changed before it serves, but a new
// ConnContext must call the old one, or every request is refused.
func NewServer(h http.Handler) *http.Server {
	if h == nil {
		h = http.DefaultServeMux
	}
	s := &http.Server{
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       serverIdleTimeout,
	}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true) // the encryption is beneath net/http

	var once sync.Once // strangers must not be able to fill the log
	complain := func(message string) {
		once.Do(func() {
			if s.ErrorLog != nil {
				s.ErrorLog.Print(message)
			} else {
				log.Print(message)
			}
		})
	}
	s.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if ch, ok := c.(channel); ok {
			return context.WithValue(ctx, channelKey{}, ch)
		}
		complain("nkxhttp: refusing connections that are not a *conn.Conn; Serve a listener from conn.Listen or conn.NewListener")
		c.Close()
		return ctx
	}
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(channelKey{}) == nil {
			complain("nkxhttp: refusing requests of unknown peers; a new Server.ConnContext must call the one that NewServer set")
			http.Error(w, "nkxhttp: the peer is unknown", http.StatusInternalServerError)
			return
		}
		h.ServeHTTP(w, r)
	})
	return s
}

// Peer returns the state of the channel on which r came, whose KeyName and KeyID
// tell the caller. It returns false unless r is from a server of [NewServer].
func Peer(r *http.Request) (conn.State, bool) {
	ch, ok := r.Context().Value(channelKey{}).(channel)
	if !ok {
		return conn.State{}, false
	}
	return ch.State(), true
}
