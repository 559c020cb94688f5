package secretfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, Create(name, []byte(text)))
	return name
}

func content(t *testing.T, name string) string {
	b, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(b)
}

func addX(old []byte) ([]byte, error) { return append(old[:len(old):len(old)], 'x'), nil }

func TestConcurrentEditsAllCount(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "new")
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { assert.NoError(t, Edit(t.Context(), name, 100, addX)) })
	}
	wg.Wait()
	assert.Equal(t, strings.Repeat("x", 20), content(t, name))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestEditKeepsAChangeMadeWithoutTheLock(t *testing.T) {
	name := newFile(t, "a")
	require.NoError(t, Edit(t.Context(), name, 100, func(old []byte) ([]byte, error) {
		if string(old) == "a" {
			require.NoError(t, os.WriteFile(name, []byte("ab"), 0o600))
		}
		return addX(old)
	}))
	assert.Equal(t, "abx", content(t, name))
}

func TestFailedEditChangesNothing(t *testing.T) {
	name, refused := newFile(t, "a"), errors.New("refused")
	refuse := func([]byte) ([]byte, error) { return nil, refused }
	assert.ErrorIs(t, Edit(t.Context(), name, 100, refuse), refused)
	assert.ErrorIs(t, Edit(t.Context(), name+"2", 100, refuse), refused)
	assert.NoFileExists(t, name+"2")
	assert.ErrorContains(t, Edit(t.Context(), filepath.Dir(name), 100, addX), "not a regular file")

	lock, err := tryLock(name)
	require.NoError(t, err)
	defer lock.Close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, Edit(ended, name, 100, addX), ErrBusy)
	assert.Equal(t, "a", content(t, name))
}
