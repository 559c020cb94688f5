package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

const (
	clients  = 8                // of connect, at once
	patience = 10 * time.Second // with a tunnel that does not answer
)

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

// stream returns the megabytes a second that one connection delivers.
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
			return float64(total) / 1e6 / d.Seconds(), nil
		} else if err != nil {
			return 0, err
		}
	}
}

// connect returns how many connections a second the clients complete. One that
// fails spoils the run.
func connect(addr string, d time.Duration) (float64, error) {
	var total atomic.Int64
	start := time.Now()
	end := start.Add(d)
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
	return float64(total.Load()) / time.Since(start).Seconds(), err
}

// hold returns an open connection, once its first reply has come.
func hold(addr string) (net.Conn, error) {
	c, err := request(addr, holdRequest, time.Now().Add(patience))
	if err != nil {
		return nil, err
	}
	if _, err = io.ReadFull(c, make([]byte, 1)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// reply returns the median milliseconds from connecting to the first reply, of
// connections that follow each other with no pause.
func reply(addr string, d time.Duration) (float64, error) {
	var times []time.Duration
	for end := time.Now().Add(d); len(times) == 0 || time.Now().Before(end); {
		start := time.Now()
		c, err := hold(addr)
		if err != nil {
			return 0, err
		}
		times = append(times, time.Since(start))
		c.Close()
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000, nil
}
