//go:build unix

package lab

import (
	"syscall"
	"time"
)

// processorTime is what the process has used, so that other programs' load does
// not count.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for invalid arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
