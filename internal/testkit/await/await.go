// Package await waits for events in tests.
package await

import (
	"testing"
	"time"
)

// Patience bounds what should happen at once, on a machine that may be busy.
const Patience = 30 * time.Second

// Value receives from c, or fails the test after Patience.
func Value[T any](t testing.TB, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		t.Fatal("nothing came")
	}
	return v
}

// Lines is the writer of a log. It sends the text of each Write.
type Lines chan string

func (l Lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}
