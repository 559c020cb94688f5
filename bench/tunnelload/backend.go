package main

import (
	"context"
	"io"
	"net"
)

// The first byte of a connection tells the backend what to do.
const (
	streamRequest = 's' // send without end
	echoRequest   = 'e' // send it back, and close
	holdRequest   = 'h' // send it back, and stay
)

const chunkBytes = 256 << 10

func serve(addr string) error {
	lc := net.ListenConfig{KeepAlive: -1}
	lc.SetMultipathTCP(false)
	l, err := lc.Listen(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	chunk := make([]byte, chunkBytes)
	for {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer c.Close()
			request := make([]byte, 1)
			_, err := io.ReadFull(c, request)
			if err == nil && request[0] != streamRequest {
				_, _ = c.Write(request) // the client reports a failure
				if request[0] == holdRequest {
					_, _ = c.Read(request) // until the client closes
				}
				return
			}
			for err == nil {
				_, err = c.Write(chunk)
			}
		}()
	}
}
