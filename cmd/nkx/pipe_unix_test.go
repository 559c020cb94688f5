//go:build unix

package main

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *process) signal(s os.Signal) { require.NoError(p.t, p.Process.Signal(s)) }

// socketPath is shorter than one under t.TempDir.
func socketPath(t *testing.T) string {
	dir, err := os.MkdirTemp("", "nkx")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestSignalIsNoCleanEnd(t *testing.T) {
	t.Parallel()
	key, file := newKey(t)
	p := command(t, "listen", "--key", file, anyPort)
	send(t, p.openInput(), "half of")
	c := dialChannel(t, p.start().addr(), key)
	expect(t, c, "half of")
	p.signal(syscall.SIGTERM)
	expectFailure(t, c)
	assert.NotZero(t, p.status())
}

func TestClosedOutputIsNoCleanEnd(t *testing.T) {
	t.Parallel()
	key, file := newKey(t)
	p := command(t, "listen", "--key", file, anyPort)
	p.openInput()
	r, w := osPipe(t)
	r.Close()
	p.Stdout = w
	c := dialChannel(t, p.start().addr(), key)
	send(t, c, "data")
	expectFailure(t, c)
	assert.Equal(t, exitFailure, p.status())
}

func TestPipeOnOneSocketPassesTheEnd(t *testing.T) {
	t.Parallel()
	key, file := newKey(t)
	inetd := listen(t, socketPath(t))
	user := dial(t, inetd.addr)
	both, err := inetd.accept().(*net.UnixConn).File()
	require.NoError(t, err)
	defer both.Close()
	p := command(t, "listen", "--key", file, anyPort)
	p.Stdin, p.Stdout = both, both
	c := dialChannel(t, p.start().addr(), key)
	send(t, c, "bye")
	require.NoError(t, c.CloseWrite())
	expectEnd(t, user, "bye")
	require.NoError(t, user.CloseWrite())
	expectEnd(t, c, "")
	c.Close()
	assert.Zero(t, p.status())
}

func TestSocketFiles(t *testing.T) {
	t.Parallel()
	_, file := newKey(t)
	path := socketPath(t)
	start := func(flags ...string) *process {
		p := command(t, append([]string{"listen", "-v", "--key", file, "unix:" + path}, flags...)...).after("umask 0").start()
		p.addr()
		return p
	}

	killed := start("--socket-mode", "660")
	assert.EqualValues(t, 0o660, permissions(t, path))
	killed.signal(syscall.SIGKILL)
	killed.status()
	require.FileExists(t, path)

	live := start()
	assert.EqualValues(t, 0o600, permissions(t, path))
	second := run(t, "listen", "--key", file, path)
	assert.Equal(t, exitFailure, second.status())
	assert.Contains(t, second.log.String(), "another program listens")
	assert.Zero(t, command(t, "dial", "--key", file, path).feed("still there").start().status())
	assert.Zero(t, live.status())
	assert.Equal(t, "still there", live.out.String())
	assert.NoFileExists(t, path)

	stopped := start()
	stopped.signal(syscall.SIGTERM)
	assert.Equal(t, exitFailure, stopped.status())
	assert.NoFileExists(t, path)

	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	assert.Contains(t, run(t, "listen", "--key", file, path).log.String(), "not a socket")
	assert.FileExists(t, path)
}
