package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"
)

// keepAliveProbes is how many probes in a row a peer may leave unanswered.
const keepAliveProbes = 4

// A Conn is a TCP or Unix stream socket.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// Options apply to every socket of a command.
type Options struct {
	Timeout   time.Duration // of connecting
	KeepAlive time.Duration // between TCP probes; 0 for none
	Mode      fs.FileMode   // of socket files
}

// keepAlive is for use with a negative KeepAlive field, without which package
// net takes "not enabled" for its default.
func (o Options) keepAlive() net.KeepAliveConfig {
	return net.KeepAliveConfig{Enable: o.KeepAlive > 0, Idle: o.KeepAlive, Interval: o.KeepAlive, Count: keepAliveProbes}
}

// Dial connects to a.
func (o Options) Dial(ctx context.Context, a Addr) (Conn, error) {
	d := net.Dialer{Timeout: o.Timeout, KeepAlive: -1, KeepAliveConfig: o.keepAlive()}
	c, err := d.DialContext(ctx, a.network, a.address)
	if err != nil {
		return nil, err
	}
	return c.(Conn), nil
}

// Listen listens on a, and accepts [Conn] values. It replaces a socket file that
// nobody listens on, and closing the listener removes the file.
func (o Options) Listen(a Addr) (net.Listener, error) {
	if a.network == "unix" {
		if err := removeStale(a.address); err != nil {
			return nil, err
		}
		return listenUnix(a.address, o.Mode)
	}
	lc := net.ListenConfig{KeepAlive: -1, KeepAliveConfig: o.keepAlive()}
	lc.SetMultipathTCP(false) // resets are relayed by the rules of plain TCP
	return lc.Listen(context.Background(), a.network, a.address)
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // listening reports whatever matters
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another path", path)
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	switch {
	case err == nil:
		c.Close()
		return fmt.Errorf("another program listens on %s; stop it, or choose another path", path)
	case !errors.Is(err, ErrRefused):
		return fmt.Errorf("%s may be in use; if it is not, remove it: %w", path, err)
	}
	return os.Remove(path)
}
