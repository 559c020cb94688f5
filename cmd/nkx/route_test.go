//go:build unix

package main

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A route is the network between two ends, which a test can watch and break.
type route struct {
	addr      string
	idleLimit time.Duration // after which it resets a connection, as a balancer does

	accepted atomic.Int64
	dead     atomic.Bool // nothing passes, and nobody is told
	closed   atomic.Bool // to new connections
}

func newRoute(t *testing.T, target string, idleLimit time.Duration) *route {
	front := listen(t, anyPort)
	r := &route{addr: front.addr, idleLimit: idleLimit}
	go func() {
		for {
			near, err := front.Accept()
			if err != nil {
				return
			}
			r.accepted.Add(1)
			go r.carry(t, near.(*net.TCPConn), target)
		}
	}()
	return r
}

func (r *route) carry(t *testing.T, near *net.TCPConn, target string) {
	defer near.Close()
	if r.closed.Load() {
		return
	}
	c, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	far := c.(*net.TCPConn)
	defer far.Close()
	drop := func() {
		for _, c := range []*net.TCPConn{near, far} {
			c.SetLinger(0)
			c.Close()
		}
	}
	idle := time.AfterFunc(r.idleLimit, drop)
	defer idle.Stop()
	pass := func(from, to *net.TCPConn) {
		for b := make([]byte, 32<<10); ; {
			n, err := from.Read(b)
			if r.dead.Load() {
				idle.Stop()
				<-t.Context().Done()
				return
			}
			idle.Reset(r.idleLimit)
			if to.Write(b[:n]); err == io.EOF {
				to.CloseWrite()
				return
			} else if err != nil {
				drop()
				return
			}
		}
	}
	var both sync.WaitGroup
	both.Go(func() { pass(near, far) })
	pass(far, near)
	both.Wait()
}
