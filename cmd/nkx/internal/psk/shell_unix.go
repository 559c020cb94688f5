//go:build unix

package psk

import (
	"context"
	"os/exec"
	"syscall"
)

// shell runs a command line in a process group of its own. The end of ctx kills
// the whole group, so that no straggler installs an old key over a newer one.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
