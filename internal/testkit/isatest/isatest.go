// Package isatest repeats a test or benchmark for each kernel.
package isatest

import "github.com/neuralkx/neuralkx/internal/isa"

// Each runs f as a subtest of t, a *testing.T or *testing.B, with each
// available instruction set current in turn.
func Each[T interface{ Run(string, func(T)) bool }](t T, f func(T)) {
	for _, set := range isa.Available() {
		t.Run("impl="+set.String(), func(t T) {
			defer isa.Use(set)()
			f(t)
		})
	}
}
