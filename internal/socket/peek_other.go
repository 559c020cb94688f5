//go:build !unix

package socket

import "errors"

func Peek(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }
