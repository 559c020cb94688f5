//go:build !unix

package descriptors

import "math"

// Limit is never reached, since the system has no limit for a process.
func Limit() int { return math.MaxInt32 }

// Open does not count what has no limit.
func Open() int { return 0 }
