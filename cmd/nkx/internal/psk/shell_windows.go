package psk

import (
	"context"
	"os/exec"
	"syscall"
)

// shell runs a command line as it was typed. Package exec's quoting of arguments
// is not the kind that cmd.exe reads.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /D /S /C "` + line + `"`}
	return cmd
}
