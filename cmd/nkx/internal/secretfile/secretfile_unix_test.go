//go:build unix

package secretfile

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEditKeepsLinkOwnerAndMode(t *testing.T) {
	name, link := newFile(t, "a"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(name, link))
	require.NoError(t, os.Chmod(name, 0o440))
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	require.NoError(t, os.Chown(name, uid, gid))
	reader, err := os.Open(name)
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, Edit(t.Context(), link, 100, addX))
	assert.Equal(t, "ax", content(t, name))
	assert.Equal(t, "ax", content(t, link))
	info, err := os.Stat(name)
	require.NoError(t, err)
	owner := info.Sys().(*syscall.Stat_t)
	assert.Equal(t, []int{0o440, uid, gid}, []int{int(info.Mode()), int(owner.Uid), int(owner.Gid)})
	seen, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "a", string(seen), "a reader that began earlier sees the old file")

	require.NoError(t, Replace(link, []byte("new")))
	assert.Equal(t, "new", content(t, name))
	info, err = os.Stat(name)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
}

func TestLinksThatCannotBeKept(t *testing.T) {
	name := newFile(t, "a")
	require.NoError(t, os.Link(name, name+".hard"))
	assert.ErrorContains(t, Edit(t.Context(), name, 100, addX), "hard links")
	require.NoError(t, os.Symlink(name+".missing", name+".soft"))
	assert.ErrorContains(t, Replace(name+".soft", nil), "does not exist")
}

func TestEditKeepsTheAccessControlList(t *testing.T) {
	listed, plain := newFile(t, "a"), newFile(t, "a")
	if out, err := exec.Command("setfacl", "-m", "u:1234:r", listed).CombinedOutput(); err != nil || runtime.GOOS != "linux" {
		t.Skipf("needs Linux, setfacl and a file system with access control lists: %v %s", err, out)
	}
	require.NoError(t, os.Chmod(plain, 0o640))
	require.NoError(t, exec.Command("setfacl", "-d", "-m", "u:1234:r", filepath.Dir(plain)).Run())
	for _, name := range []string{listed, plain} {
		before, err := exec.Command("getfacl", "-n", name).Output()
		require.NoError(t, err)
		require.NoError(t, Edit(t.Context(), name, 100, addX))
		after, err := exec.Command("getfacl", "-n", name).Output()
		require.NoError(t, err)
		assert.Equal(t, string(before), string(after))
	}
}
