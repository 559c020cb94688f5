//go:build unix

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// after makes p run after a shell command, such as ulimit.
func (p *process) after(setup string) *process {
	p.Path, p.Args = "/bin/sh", append([]string{"sh", "-c", setup + ` && exec "$0" "$@"`}, p.Args...)
	return p
}

func permissions(t *testing.T, name string) fs.FileMode {
	info, err := os.Stat(name)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestKeygenFileIsPrivateAndWholeOrAbsent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, link := filepath.Join(dir, "new.key"), filepath.Join(dir, "link")

	assert.Equal(t, exitFailure, command(t, "keygen", "-o", file).after("ulimit -f 0").start().status())
	assert.NoFileExists(t, file)

	require.NoError(t, os.Symlink(file, link))
	assert.Equal(t, exitFailure, run(t, "keygen", "-o", link).status())
	assert.NoFileExists(t, file)

	assert.Zero(t, command(t, "keygen", "-o", file).after("umask 0").start().status())
	assert.EqualValues(t, 0o600, permissions(t, file))
}

func TestSharedKeyFileGetsAWarning(t *testing.T) {
	t.Parallel()
	_, file := newKey(t)
	for mode, warned := range map[fs.FileMode]bool{0o600: false, 0o440: false, 0o644: true, 0o660: true} {
		require.NoError(t, os.Chmod(file, mode))
		p := run(t, "keyid", file)
		assert.Zero(t, p.status())
		assert.Equal(t, warned, strings.Contains(p.log.String(), "chmod 600"), mode)
	}

	p := command(t, "keygen").after("umask 022 && exec >new.key")
	p.Dir = t.TempDir()
	assert.Zero(t, p.start().status())
	assert.Contains(t, p.log.String(), "chmod 600")
}
