package psk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/conn"
)

// Serve runs exchanges over the channels that l accepts, until ctx ends, and closes
// l. An exchange that has begun is finished first. If e.Every is 0, Serve runs just
// one, and returns its outcome.
//
// The newest channel takes over from the one before, whose dialer has usually
// given it up.
func (e *End) Serve(ctx context.Context, l net.Listener) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer l.Close()
	context.AfterFunc(ctx, func() { l.Close() })
	if e.Every == 0 {
		return e.serveOnce(ctx, l)
	}

	takeOver := func() {}
	var done chan struct{} // closed when the latest channel has been served
	for {
		accepted, err := l.Accept()
		if err != nil {
			stop(err)
			break
		}
		takeOver()
		c, served := accepted.(*conn.Conn), make(chan struct{})
		done, takeOver = served, func() {
			c.Abort()
			<-served
		}
		go func() {
			defer close(served)
			switch err := e.serve(ctx, c); {
			case errors.Is(err, ErrStdout):
				stop(err)
			case errors.Is(err, net.ErrClosed):
				e.Log.Warn("a newer connection took over an exchange", report.Peer(c.RemoteAddr()), "hint", "give each dialer a listener of its own")
			case err != nil:
				e.Log.Warn("waiting for the dialer to try again", report.Peer(c.RemoteAddr()), report.Error(err))
			}
		}()
	}
	if done != nil {
		<-done
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (e *End) serveOnce(ctx context.Context, l net.Listener) error {
	accepted, err := l.Accept()
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped before a peer came")
	} else if err != nil {
		return err
	}
	l.Close()
	return e.serve(ctx, accepted.(*conn.Conn))
}

// serve runs an exchange, and holds the channel until the dialer closes it.
func (e *End) serve(ctx context.Context, c *conn.Conn) error {
	defer part(c)
	if err := e.send(c, ready); err != nil {
		return err
	}
	if err := e.await(c, installed); err != nil {
		return err
	}
	if err := e.install(c); err != nil {
		return err
	}
	e.logExchange(c)
	if e.Every == 0 {
		return nil
	}

	defer time.AfterFunc(e.Every, func() { e.send(c, again) }).Stop() // if that fails, so does the Read
	defer context.AfterFunc(ctx, func() { c.Close() })()
	switch _, err := c.Read(make([]byte, 1)); {
	case err == nil:
		return errUnexpected
	case err == io.EOF, errors.Is(err, net.ErrClosed):
		return nil
	default:
		return fmt.Errorf("lost the dialer: %w", err)
	}
}
