//go:build !linux

package socket

import "time"

func SinceSent(uintptr) time.Duration { return 0 }
