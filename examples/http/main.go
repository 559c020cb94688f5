// HTTP runs an unchanged net/http server and client over the channel, with
// HTTP/1.1 and then HTTP/2. The handler learns which key its caller used.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

func main() {
	keys := map[string]authseed.Key{"billing": authseed.Generate(), "reports": authseed.Generate()}

	cfg, services := &conn.Config{}, map[authseed.KeyID]string{}
	for service, key := range keys {
		cfg.Keys = append(cfg.Keys, key)
		services[key.ID()] = service
	}
	l, err := conn.Listen("tcp", "127.0.0.1:0", cfg)
	if err != nil {
		log.Fatal(err)
	}
	server := newServer(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s: hello, %s", r.Proto, services[peerKey(r)])
	})
	defer server.Close()
	go server.Serve(l)

	url := "http://" + l.Addr().String()
	get(newClient(keys["billing"], false), url)
	get(newClient(keys["reports"], true), url)
}

type keyIDContext struct{}

func peerKey(r *http.Request) authseed.KeyID {
	return r.Context().Value(keyIDContext{}).(authseed.KeyID)
}

// newServer speaks what net/http calls unencrypted HTTP/2, since the
// encryption is below it.
func newServer(handler http.HandlerFunc) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           handler,
		Protocols:         &protocols,
		ReadHeaderTimeout: 10 * time.Second,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, keyIDContext{}, c.(*conn.Conn).State().KeyID)
		},
	}
}

func newClient(key authseed.Key, http2 bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	cfg := &conn.Config{Keys: []authseed.Key{key}, SessionCache: conn.NewSessionCache(64)}
	return &http.Client{Transport: &http.Transport{
		Protocols: &protocols,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			return conn.Dial(ctx, network, addr, cfg)
		},
	}}
}

func get(client *http.Client, url string) {
	response, err := client.Get(url)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(body))
}
