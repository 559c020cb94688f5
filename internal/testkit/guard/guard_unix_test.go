//go:build unix

package guard

import (
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

func TestOneBytePastTheEndFaults(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	s := Slice[byte](t, 5)
	last := unsafe.Pointer(&s[4])
	assert.NotPanics(t, func() { *(*byte)(last) = 1 })
	assert.Panics(t, func() { *(*byte)(unsafe.Add(last, 1)) = 1 })
}
