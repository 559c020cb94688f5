//go:build unix

package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

// reload gives p a new key file, and returns what it logged about it.
func (p *process) reload(file, text string) string {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(file, []byte(text), 0o600))
	return p.hangUp()
}

func (p *process) hangUp() string {
	p.t.Helper()
	before := strings.Count(p.log.String(), `msg=reloaded`) + strings.Count(p.log.String(), `msg="reload failed`)
	p.signal(syscall.SIGHUP)
	return await(p.t, &p.log, `msg="?reload.*\n`, before+1)[0]
}

func TestRotation(t *testing.T) {
	t.Parallel()
	p := newPair(t, "-v")
	old, fresh := p.connect(), authseed.Generate()

	p.server.reload(p.serverFile, keyLines(p.key, fresh))
	p.client.reload(p.clientFile, keyLines(fresh, p.key))
	moved := p.connect()
	p.server.logs("connected.*key_id=" + fresh.ID().String())
	old.check(t)

	assert.Contains(t, p.server.reload(p.serverFile, keyLines(fresh)), "keys=1 removed=1")
	expectFailure(t, old.user)
	expectFailure(t, old.backend)
	p.server.logs("connection reset.*" + p.key.ID().String() + ".*revoked")
	_, err := conn.Dial(t.Context(), "tcp", p.server.addr(), configFor(p.key))
	assert.ErrorIs(t, err, conn.ErrAuthentication)
	moved.check(t)

	p.client.reload(p.clientFile, keyLines(p.key))
	expectFailure(t, moved.user)
	expectFailure(t, moved.backend)
	expectRefusal(t, p.client.addr()) // although it holds a ticket
}

func TestKeyRemovedDuringItsHandshake(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	doomed := authseed.Generate()
	p.server.reload(p.serverFile, keyLines(p.key, doomed))
	flights := 0
	_, err := conn.Upgrade(t.Context(), tap{dial(t, p.server.addr()), func([]byte) {
		if flights++; flights == 2 {
			p.server.reload(p.serverFile, keyLines(p.key))
		}
	}}, conn.Client, configFor(doomed))
	require.Error(t, err)
	p.server.logs("authentication failed.*revoked")
	p.connect() // fails if the backend was dialled before
}

func TestBrokenReloadKeepsTheKeys(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	l := p.connect()
	for end, file := range map[*process]string{p.server: p.serverFile, p.client: p.clientFile} {
		assert.Contains(t, end.reload(file, ""), "old keys stay")
		assert.Regexp(t, "old keys stay.*line 2", end.reload(file, keyLines(authseed.Generate())+mistyped(p.key)))
		require.NoError(t, os.Remove(file))
		assert.Contains(t, end.hangUp(), "old keys stay")
	}
	l.check(t)
	p.connect()
}

func TestReloadUnderLoad(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	l := p.connect()
	go echo(p.backend)
	addr := p.client.addr()
	served, stop := load(t, func() error { return tryEcho(addr) })
	defer stop()
	for i := 0; (i < 10 || served.Load() < 100) && !t.Failed(); i++ {
		text := keyLines(p.key, authseed.Generate())
		if i%2 == 1 {
			text = "broken"
		}
		p.server.reload(p.serverFile, text)
		p.client.reload(p.clientFile, text)
		l.check(t)
	}
}

func TestDrain(t *testing.T) {
	t.Parallel()
	p := newPair(t, "--drain-timeout", "1h")
	l := p.connect()
	for end, file := range map[*process]string{p.server: p.serverFile, p.client: p.clientFile} {
		end.signal(syscall.SIGTERM)
		end.logs("draining connections=1")
		assert.Contains(t, end.reload(file, "broken"), "old keys stay")
		assert.Contains(t, end.reload(file, keyLines(p.key)), "removed=0")
		l.check(t)
	}
	require.NoError(t, l.user.CloseWrite())
	expectEnd(t, l.backend, "")
	send(t, l.backend, "done")
	require.NoError(t, l.backend.Close())
	assert.Zero(t, p.server.status())
	assert.Zero(t, p.client.status())
	expectEnd(t, l.user, "done")
}

func TestSuccessorListensDuringDrain(t *testing.T) {
	t.Parallel()
	p := newPairOn(t, func() string { return socketPath(t) })
	l := p.connect()
	p.server.signal(syscall.SIGTERM)
	p.server.logs("draining")
	tunnelProcess(t, "server", p.serverFile, p.server.addr(), p.backend.addr).start().addr()
	l.user.Close()
	l.backend.Close()
	assert.Zero(t, p.server.status())
	p.connect()
}

func TestDrainIsBounded(t *testing.T) {
	t.Parallel()
	for _, timeout := range []string{"10ms", "1h"} {
		p := newPair(t, "--drain-timeout", timeout)
		l := p.connect()
		p.server.signal(syscall.SIGTERM)
		if p.server.logs("draining"); timeout == "1h" {
			p.server.signal(syscall.SIGTERM)
		}
		assert.Zero(t, p.server.status())
		assert.Contains(t, p.server.log.String(), `remaining connections" connections=1`)
		expectFailure(t, l.user)
		expectFailure(t, l.backend)
	}
}
