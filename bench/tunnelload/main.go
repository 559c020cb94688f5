// Command tunnelload is the backend and the load for bench/tunnels.sh. It uses
// 127.0.0.1 alone.
//
//	tunnelload ports N                 print N free ports
//	tunnelload serve PORT              be the backend
//	tunnelload ready PORT              wait until one request gets through
//	tunnelload stream PORT DURATION    print MB/s of one download
//	tunnelload connect PORT DURATION   print connections a second
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// The backend streams after the first of these bytes, and echoes any other.
	streamRequest = 's'
	echoRequest   = 'e'

	chunkBytes = 256 << 10
	clients    = 8                // of connect, at once
	patience   = 10 * time.Second // with a tunnel that does not answer
)

var errUsage = errors.New("usage: tunnelload ports N | serve PORT | ready PORT | stream PORT DURATION | connect PORT DURATION")

func main() {
	log.SetFlags(0)
	log.SetPrefix("tunnelload: ")
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	addr := net.JoinHostPort("127.0.0.1", args[1])
	switch args[0] {
	case "ports":
		return printPorts(args[1])
	case "serve":
		return serve(addr)
	case "ready":
		return ready(addr)
	}
	measure := map[string]func(string, time.Duration) (float64, error){"stream": stream, "connect": connect}[args[0]]
	if measure == nil || len(args) != 3 {
		return errUsage
	}
	d, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	start := time.Now()
	done, err := measure(addr, d)
	if err != nil {
		return err
	}
	fmt.Printf("%.0f\n", done/time.Since(start).Seconds())
	return nil
}

func printPorts(count string) error {
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer l.Close() // only at the end, so that the ports differ
		fmt.Println(l.Addr().(*net.TCPAddr).Port)
	}
	return nil
}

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
				return
			}
			for err == nil {
				_, err = c.Write(chunk)
			}
		}()
	}
}

func request(addr string, kind byte, deadline time.Time) (net.Conn, error) {
	c, err := (&net.Dialer{Deadline: deadline, KeepAlive: -1}).Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	_, err = c.Write([]byte{kind})
	if err = cmp.Or(err, c.SetDeadline(deadline)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// echo makes one whole connection: a byte each way, then the backend's close.
func echo(addr string) error {
	c, err := request(addr, echoRequest, time.Now().Add(patience))
	if err != nil {
		return err
	}
	defer c.Close()
	reply, err := io.ReadAll(c)
	if err == nil && string(reply) != string(echoRequest) {
		err = fmt.Errorf("the reply is %q", reply)
	}
	return err
}

func ready(addr string) error {
	for end := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := echo(addr); err == nil || time.Now().After(end) {
			return err
		}
	}
}

// stream returns the megabytes that one connection delivers in d.
func stream(addr string, d time.Duration) (float64, error) {
	c, err := request(addr, streamRequest, time.Now().Add(d))
	if err != nil {
		return 0, err
	}
	defer c.Close()
	buf := make([]byte, chunkBytes)
	for total := 0; ; {
		n, err := c.Read(buf)
		total += n
		if errors.Is(err, os.ErrDeadlineExceeded) && total > 0 {
			return float64(total) / 1e6, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// connect returns how many connections the clients complete in d. One that
// fails spoils the run.
func connect(addr string, d time.Duration) (float64, error) {
	var total atomic.Int64
	end := time.Now().Add(d)
	results := make(chan error)
	for range clients {
		go func() {
			var err error
			for err == nil && time.Now().Before(end) {
				err = echo(addr)
				total.Add(1)
			}
			results <- err
		}()
	}
	var err error
	for range clients {
		err = cmp.Or(err, <-results)
	}
	return float64(total.Load()), err
}
