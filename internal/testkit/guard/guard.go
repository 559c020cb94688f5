// Package guard gives tests buffers that end at an inaccessible page, so that
// a kernel which reads or writes past its slice faults.
package guard

import (
	"testing"
	"unsafe"
)

// Slice returns n zero values, which must hold no pointers, for the lifetime
// of t. Outside Unix there is no guard page.
func Slice[T any](t testing.TB, n int) []T {
	t.Helper()
	if n == 0 {
		return nil
	}
	var zero T
	b := allocate(t, n*int(unsafe.Sizeof(zero)))
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), n)
}

// Clone is a [Slice] with the values of s.
func Clone[T any](t testing.TB, s []T) []T {
	t.Helper()
	return append(Slice[T](t, len(s))[:0], s...)
}
