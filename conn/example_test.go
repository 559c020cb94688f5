package conn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

func ExampleUpgrade() {
	ctx := context.Background()
	cfg := &conn.Config{Keys: []authseed.Key{authseed.Generate()}}
	rawClient, rawServer := net.Pipe() // or any other net.Conn

	go func() {
		c, err := conn.Upgrade(ctx, rawServer, conn.Server, cfg)
		if err != nil {
			log.Fatal(err)
		}
		defer c.Close()
		fmt.Fprint(c, "hello")
	}()

	c, err := conn.Upgrade(ctx, rawClient, conn.Client, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	greeting, err := io.ReadAll(c) // an error, if the stream was cut
	fmt.Println(string(greeting), err, c.State().Agreement, c.State().Hybrid)
	// Output: hello <nil> ppm:g=256,n=4 X25519MLKEM768
}

func ExampleConn_Shutdown() {
	ctx := context.Background()
	cfg := &conn.Config{Keys: []authseed.Key{authseed.Generate()}}
	l, err := conn.Listen("tcp", "127.0.0.1:0", cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		if c, err := l.Accept(); err == nil {
			io.ReadFull(c, make([]byte, 3)) // and leaves the rest
			c.Close()
		}
	}()

	c, err := conn.Dial(ctx, "tcp", l.Addr().String(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprint(c, "hello")
	fmt.Println(c.Shutdown(ctx))
	// Output: neuralkx: the peer closed without reading everything: it read 3 of 5 bytes
}

func ExampleListen() {
	key := authseed.Generate()
	l, err := conn.Listen("tcp", "127.0.0.1:0", &conn.Config{Keys: []authseed.Key{key}})
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				io.Copy(c, c)
			}()
		}
	}()

	cfg := &conn.Config{Keys: []authseed.Key{key}}
	for range 2 {
		c, err := conn.Dial(context.Background(), "tcp", l.Addr().String(), cfg)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("resumed:", c.State().Resumed)
		c.Close()
	}

	cfg.Keys = []authseed.Key{authseed.Generate()}
	_, err = conn.Dial(context.Background(), "tcp", l.Addr().String(), cfg)
	fmt.Println("wrong key:", errors.Is(err, conn.ErrAuthentication))
	// Output:
	// resumed: false
	// resumed: true
	// wrong key: true
}
