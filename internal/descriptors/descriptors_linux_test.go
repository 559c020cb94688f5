package descriptors

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBothCountsFollowTheOpenFiles(t *testing.T) {
	listed("/proc/self/fd") // the runtime opens its poller with the first file
	before := Open()
	for range 100 {
		f, err := os.Open(os.DevNull)
		require.NoError(t, err)
		defer f.Close()
	}
	require.Equal(t, before+100, Open())
	require.Equal(t, before+100, listed("/proc/self/fd"))
	require.GreaterOrEqual(t, Limit(), Open())
	require.Zero(t, listed("/no/such/directory"))
}
