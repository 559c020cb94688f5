//go:build !unix

package record

import "errors"

// A socket needs the non-blocking reads of Unix.
type socket struct{}

func newSocket(*Reader) *socket { return nil }

func (*socket) read() (int, error) { return 0, errors.ErrUnsupported }
