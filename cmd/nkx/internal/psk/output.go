package psk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/secretfile"
)

// ErrStdout reports a failure of standard output. Unlike a file or a program, it
// cannot be tried again, since part of a line may have been written.
var ErrStdout = errors.New("cannot write the key to standard output")

// An Output is where keys go, each as one line of text: to a file, to a program,
// to both in that order, or else to standard output.
type Output struct {
	Encode  func(dst, key []byte) []byte // appends the key's text
	File    string
	Program string // a command line for the system's shell
	Stdout  io.Writer
	Timeout time.Duration // for Program and Stdout
}

// UsesStdout reports whether keys go to standard output.
func (o *Output) UsesStdout() bool { return o.File == "" && o.Program == "" }

// Install writes key to the output.
func (o *Output) Install(key []byte) error {
	line := append(o.Encode(nil, key), '\n')
	if o.UsesStdout() {
		return o.print(line)
	}
	defer clear(line)
	if o.File != "" {
		if err := secretfile.Replace(o.File, line); err != nil {
			return fmt.Errorf("cannot write the key: %w", err)
		}
	}
	if o.Program != "" {
		return o.run(line)
	}
	return nil
}

func (o *Output) print(line []byte) error {
	written := make(chan error, 1)
	go func() {
		_, err := o.Stdout.Write(line)
		written <- err
	}()
	select {
	case err := <-written:
		if err != nil {
			return fmt.Errorf("%w: %v", ErrStdout, err)
		}
		return nil
	case <-time.After(o.Timeout):
		return fmt.Errorf("%w: nothing read it for %v", ErrStdout, o.Timeout)
	}
}

func (o *Output) run(line []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), o.Timeout)
	defer cancel()
	cmd := shell(ctx, o.Program)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(line), o.Stdout, os.Stderr
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the --exec program was killed after %v; if it needs longer, raise --timeout at both ends", o.Timeout)
	default:
		return fmt.Errorf("the --exec program failed: %w", err)
	}
}
