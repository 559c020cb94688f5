// Echo runs a server and a client over loopback TCP, once with each neural
// agreement, and prints what they negotiated.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/kx"
)

func main() {
	// Real programs share a key file; see authseed.ReadKeyFile.
	keys := []authseed.Key{authseed.Generate()}

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go serve(l, &conn.Config{Keys: keys})

	for _, a := range []kx.KeyAgreement{kx.DefaultPPM(), kx.DefaultVVTPM()} {
		cfg := &conn.Config{Keys: keys, Agreements: []kx.KeyAgreement{a}}
		if err := ask(l.Addr().String(), cfg); err != nil {
			log.Fatal(err)
		}
	}
}

// serve upgrades connections itself. conn.Listen would do that for it, and cap
// the handshakes in progress.
func serve(l net.Listener, cfg *conn.Config) {
	for {
		raw, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			c, err := conn.Upgrade(context.Background(), raw, conn.Server, cfg)
			if err != nil {
				log.Print(err)
				return
			}
			defer c.Close()
			if _, err := io.Copy(c, c); err != nil {
				log.Print(err)
			}
		}()
	}
}

func ask(addr string, cfg *conn.Config) error {
	raw, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	start := time.Now()
	c, err := conn.Upgrade(context.Background(), raw, conn.Client, cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	took := time.Since(start).Round(time.Microsecond)

	if _, err := io.WriteString(c, "hello, neuralkx"); err != nil {
		return err
	}
	if err := c.CloseWrite(); err != nil {
		return err
	}
	reply, err := io.ReadAll(c)
	if err != nil {
		return err
	}
	s := c.State()
	fmt.Printf("%s with %v and %v\n  %d flights in %v, echo %q\n", s.Agreement, s.Hybrid, s.Cipher, s.Flights, took, reply)
	return nil
}
