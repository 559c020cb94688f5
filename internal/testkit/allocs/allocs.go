// Package allocs checks that code which borrows pooled buffers does not allocate.
package allocs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// None runs f many times, and fails the test if it allocates. In builds where
// code that is not ours allocates, f runs but nothing is counted.
func None(t *testing.T, f func()) {
	t.Helper()
	if n := testing.AllocsPerRun(50, f); !othersAllocate {
		assert.Zero(t, n, "allocations a run")
	}
}
