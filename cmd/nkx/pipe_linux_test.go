package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestReceiverAtATerminalNeedsNoCtrlD(t *testing.T) {
	t.Parallel()
	_, file := newKey(t)
	server := command(t, "listen", "--key", file, anyPort)
	_, server.Stdin = openTerminal(t)
	assert.Zero(t, command(t, "dial", "--key", file, server.start().addr()).feed("a file").start().status())
	assert.Zero(t, server.status())
	assert.Equal(t, "a file", server.out.String())
}

func TestSenderAtATerminalCanType(t *testing.T) {
	t.Parallel()
	key, file := newKey(t)
	p := command(t, "listen", "--key", file, anyPort)
	keyboard, terminal := openTerminal(t)
	output, w := osPipe(t)
	p.Stdin, p.Stdout = terminal, w
	c := dialChannel(t, p.start().addr(), key)
	w.Close()
	require.NoError(t, c.CloseWrite())
	expectEnd(t, output, "")
	send(t, keyboard, "typed\n\x04")
	expectEnd(t, c, "typed\n")
	c.Close()
	assert.Zero(t, p.status())
}
