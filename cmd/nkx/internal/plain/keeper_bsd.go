//go:build unix && !linux

package plain

import "syscall"

func (*keeper) read(_ *Socket, fd int, p []byte) (int, error) { return retry(syscall.Read, fd, p) }
