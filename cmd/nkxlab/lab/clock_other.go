//go:build !unix

package lab

import "time"

var started = time.Now()

// processorTime is the time that has passed, which is right on an idle machine.
func processorTime() time.Duration { return time.Since(started) }
