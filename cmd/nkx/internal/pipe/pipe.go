// Package pipe joins standard input and output to a channel.
package pipe

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/join"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
)

// copyBytes is the most that one read of the input takes.
const copyBytes = 256 << 10

// A Pipe copies an input to a channel, and the channel to an output.
type Pipe struct {
	join  join.Join
	files files
}

// New returns a pipe that takes over c.
func New(c *conn.Conn, in, out *os.File) *Pipe {
	p := &Pipe{files: files{in: in, out: out, outputEnded: make(chan struct{})}}
	p.join.Channel, p.join.Local, p.join.Terminus = c, &p.files, true
	return p
}

// Run returns nil once the peer's whole stream is written, and the peer has
// given its receipt for the whole input.
func (p *Pipe) Run() error {
	result := make(chan error, 1)
	p.join.Done = func(err error) { result <- err }
	p.join.Start()
	err := <-result
	if _, local := errors.AsType[join.LocalError](err); local || err == nil {
		return err
	}
	select {
	case <-p.files.outputEnded:
	default:
		return fmt.Errorf("the stream was cut after %d bytes, so the output is incomplete: %w", p.join.Received(), err)
	}
	if errors.Is(err, join.ErrInputLeft) {
		return fmt.Errorf("%w; its own data is complete. If there is nothing to send, use </dev/null", err)
	}
	return fmt.Errorf("the peer failed or left before it had taken all our data; see its messages, and send again: %w", err)
}

// files is a [join.Local].
type files struct {
	in, out     *os.File
	wrote       bool          // some output; final once outputEnded is closed
	outputEnded chan struct{} // closed by CloseWrite
}

func (f *files) WriteTo(w io.Writer) (int64, error) {
	var in io.Reader = f.in
	if term.IsTerminal(int(f.in.Fd())) {
		in = f.keyboard()
	}
	// The wrapper keeps the file's own WriteTo from choosing a small buffer.
	n, err := io.CopyBuffer(w, struct{ io.Reader }{in}, make([]byte, copyBytes))
	if read, ok := errors.AsType[*os.PathError](err); ok && n == 0 && read.Err == socket.ErrUnreadable {
		return 0, nil // as nohup leaves it: there is nothing to send
	}
	return n, err
}

// keyboard returns the input, which here also ends once a peer that sent data has
// ended: nobody who receives a file expects to have to press Ctrl-D.
func (f *files) keyboard() io.Reader {
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, f.in)
		w.CloseWithError(err)
	}()
	go func() {
		if <-f.outputEnded; f.wrote {
			w.Close()
		}
	}()
	return r
}

func (f *files) Write(p []byte) (int, error) {
	f.wrote = true
	return f.out.Write(p)
}

func (f *files) CloseWrite() error {
	defer close(f.outputEnded)
	return socket.CloseOutput(f.out, f.in)
}

func (f *files) Status() join.Status { return join.Status{} }
func (f *files) Departed() bool      { return false }
func (f *files) Close(bool)          {}
