//go:build unix

package lab

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A partial result must be that of fewer runs, and so no more biased.
func TestCtrlCPrintsAShorterSeries(t *testing.T) {
	// The first point shows that the program is up; the second takes far longer.
	const slow = "tpm:n=1000,l=20,batch=1"
	c := exec.CommandContext(t.Context(), os.Args[0], "sync", "-a", "ppm:g=8,n=1", "-a", slow, "-a", "ppm", "--runs", "5000", "--json")
	c.Env = append(os.Environ(), asCommand+"=1", "GOMAXPROCS=4")
	pipe, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	stdout := bufio.NewReader(pipe)
	first, err := stdout.ReadString('\n')
	require.NoError(t, err)
	time.Sleep(200 * time.Millisecond)
	require.NoError(t, c.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(stdout)
	require.NoError(t, err)
	require.Error(t, c.Wait())
	assert.Equal(t, exitInterrupted, c.ProcessState.ExitCode())

	points := objects(t, first+string(rest))
	require.Len(t, points, 2)
	assert.Equal(t, []any{false, true}, []any{points[0]["partial"], points[1]["partial"]})
	if points[1]["runs"] == 0.0 {
		t.Skip("no run had ended yet")
	}
	points[1]["partial"] = false
	assert.Equal(t, objects(t, succeed(t, fmt.Sprintf("sync -a %s --runs %v --json", slow, points[1]["runs"]))), points[1:])
}
