//go:build unix

package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func allocate(t testing.TB, size int) []byte {
	page := os.Getpagesize()
	end := (size + page - 1) / page * page
	mem, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(mem)) })
	require.NoError(t, unix.Mprotect(mem[end:], unix.PROT_NONE))
	return mem[end-size : end]
}
