// Plugin runs a key agreement of its own, Diffie-Hellman on P-256, in place of
// the neural ones. Its test runs the conformance suite on it.
package main

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/kx"
)

func main() {
	cfg := &conn.Config{
		Keys:       []authseed.Key{authseed.Generate()},
		Agreements: []kx.KeyAgreement{p256{}},
	}
	l, err := conn.Listen("tcp", "127.0.0.1:0", cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		c, err := l.Accept()
		if err != nil {
			log.Fatal(err)
		}
		defer c.Close()
		fmt.Fprint(c, "hello from the server")
	}()

	c, err := conn.Dial(context.Background(), "tcp", l.Addr().String(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	greeting, err := io.ReadAll(c)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %d flights: %s\n", c.State().Agreement, c.State().Flights, greeting)
}
