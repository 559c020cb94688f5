package handshake_test

import (
	"context"
	"fmt"
	"log"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/handshake"
)

// Both ends of a handshake, with no transport between them.
func ExampleMachine() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, cfg := context.Background(), &handshake.Config{Keys: []authseed.Key{authseed.Generate()}}
	client, err := handshake.New(handshake.Client, cfg, handshake.Env{})
	must(err)
	server, err := handshake.New(handshake.Server, cfg, handshake.Env{})
	must(err)

	flight, err := client.Next(ctx, nil)
	must(err)
	for to, from := server, client; len(flight) > 0; to, from = from, to {
		var reply []byte
		for len(flight) > 0 {
			size, err := to.FrameSize(flight)
			must(err)
			reply, err = to.Next(ctx, flight[:size])
			must(err)
			flight = flight[size:]
		}
		flight = reply
	}
	fmt.Println(client.Result().State.Agreement, client.Result().Send == server.Result().Receive)
	// Output: ppm:g=256,n=4 true
}
