//go:build !linux && !darwin

package socket

func undelivered(int) (n int, known bool) { return 0, false }
