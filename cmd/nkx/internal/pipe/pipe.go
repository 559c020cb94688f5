// Package pipe joins standard input and output to a channel.
package pipe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

const (
	// inputGrace is how long input has to end once the peer has gone.
	inputGrace = time.Second
	// closeWait bounds the wait for the peer to close after both ends.
	closeWait = 5 * time.Second
)

var errInputLeft = errors.New("the peer finished and left before our input ended; its own data is complete. If there is nothing to send, use </dev/null")

// A Pipe copies In to a channel, and the channel to Out.
type Pipe struct {
	In, Out *os.File

	sent, received atomic.Int64
}

// Run takes over c, and returns nil once the peer's authenticated end has come,
// its data is written, and all input has been sent and ended.
//
// In every other case, death by a signal included, the peer sees a cut stream;
// or, if our end has already gone out, a TCP reset.
func (p *Pipe) Run(c *conn.Conn) error {
	socket.ResetOnClose(c.NetConn(), true)
	defer c.Abort() // not Close, which would vouch for what was sent

	sending, receiving := make(chan error, 1), make(chan error, 1)
	go func() { sending <- p.send(c) }()
	go func() { receiving <- p.receive(c) }()

	var err error
	select {
	case err = <-receiving:
	case sendErr := <-sending:
		if _, local := errors.AsType[localError](sendErr); local {
			return sendErr
		}
		// Even if the peer no longer reads, what it has sent is wanted.
		sending <- sendErr
		err = <-receiving
	}
	if err == nil {
		err = p.finish(c, sending)
	}
	socket.ResetOnClose(c.NetConn(), err != nil)
	return err
}

// finish sees our own direction through, after the peer's end.
func (p *Pipe) finish(c *conn.Conn, sending <-chan error) error {
	closed := make(chan error, 1)
	go func() { closed <- socket.AwaitClose(c) }()

	var err error
	if p.received.Load() > 0 && term.IsTerminal(int(p.In.Fd())) {
		// Nobody who receives a file expects to have to press Ctrl-D.
		err = c.CloseWrite()
	} else {
		select {
		case err = <-sending:
		case closeErr := <-closed:
			return p.outlive(sending, closeErr)
		}
	}
	if _, local := errors.AsType[localError](err); local {
		return err
	}
	if err == nil {
		// Closing our half tells the peer that its data is safely out. Its
		// answer tells us the same.
		socket.ResetOnClose(c.NetConn(), false)
		_ = c.NetConn().(socket.Conn).CloseWrite() // a failure shows in closed
		if p.sent.Load() > 0 {
			select {
			case err = <-closed:
			case <-time.After(closeWait):
			}
		}
	}
	return p.undelivered(err)
}

// outlive succeeds, after the peer has gone, only if input has nothing more.
func (p *Pipe) outlive(sending <-chan error, closeErr error) error {
	before := p.sent.Load()
	if err := p.undelivered(closeErr); err != nil {
		return err
	}
	select {
	case err := <-sending:
		if _, local := errors.AsType[localError](err); local {
			return err
		}
		if _, onlyEnd := errors.AsType[endError](err); (err == nil || onlyEnd) && p.sent.Load() == before {
			return nil
		}
	case <-time.After(inputGrace):
	}
	return errInputLeft
}

// undelivered explains a failure after the peer's end, unless we had no data
// that it could have lost.
func (p *Pipe) undelivered(err error) error {
	if err == nil || p.sent.Load() == 0 {
		return nil
	}
	return fmt.Errorf("the peer failed or left before it had taken all our data; see its messages, and send again: %w", err)
}

// A localError is a failure of standard input or output.
type localError struct{ error }

// An endError is a failure to send the end, after all data had gone out.
type endError struct{ error }

func (p *Pipe) send(c *conn.Conn) error {
	if _, err := c.ReadFrom(input{p}); err != nil {
		return err
	}
	if err := c.CloseWrite(); err != nil {
		return endError{err}
	}
	return nil
}

func (p *Pipe) receive(c *conn.Conn) error {
	_, err := c.WriteTo(output{p})
	if err == nil {
		return socket.CloseOutput(p.Out, p.In)
	}
	if _, local := errors.AsType[localError](err); local {
		return err
	}
	return fmt.Errorf("the stream was cut after %d bytes, so the output is incomplete: %w", p.received.Load(), err)
}

type input struct{ *Pipe }

func (in input) Read(b []byte) (int, error) {
	n, err := in.In.Read(b)
	in.sent.Add(int64(n))
	if err != nil && err != io.EOF {
		err = localError{err}
	}
	return n, err
}

type output struct{ *Pipe }

func (out output) Write(b []byte) (int, error) {
	n, err := out.Out.Write(b)
	out.received.Add(int64(n))
	if err != nil {
		err = localError{err}
	}
	return n, err
}
