//go:build unix

// Package descriptors tells how many file descriptors the process has open, and
// how many it may have.
package descriptors

import (
	"errors"
	"math"
	"os"
	"runtime"
	"syscall"
)

// Limit returns the most descriptors that the process may have open.
func Limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(uint64(limit.Cur), math.MaxInt32))
}

// Open returns the number of open descriptors, or 0 if the system does not say.
// It takes time in proportion to that number, except on Linux 6.2 and later.
func Open() int {
	if runtime.GOOS != "linux" {
		return listed("/dev/fd")
	}
	var stat syscall.Stat_t
	if syscall.Stat("/proc/self/fd", &stat) == nil && stat.Size > 0 {
		return int(stat.Size)
	}
	return listed("/proc/self/fd")
}

// listed counts the entries of a directory of descriptors.
func listed(path string) int {
	dir, err := os.Open(path)
	if errors.Is(err, syscall.EMFILE) {
		return Limit()
	} else if err != nil {
		return 0
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0) // a part is a better guess than none
	return max(len(names)-1, 0)     // less dir itself
}
