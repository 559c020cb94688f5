// Package isa chooses the instruction set of the machines' kernels.
package isa

// A Set is an instruction set that has kernels. Each includes those before it.
type Set int

const (
	Portable Set = iota
	AVX2         // with BMI1, BMI2 and POPCNT
	AVX512       // F, BW, DQ, VL, VBMI, VBMI2, BITALG and VPOPCNTDQ
)

func (s Set) String() string {
	return [...]string{"portable", "avx2", "avx512"}[s]
}

var current = best()

// Current is the set that a new machine adopts for its lifetime.
func Current() Set { return current }

// Available lists the sets that this build can run on this CPU.
func Available() []Set {
	return []Set{Portable, AVX2, AVX512}[:best()+1]
}

// Use makes s, one of [Available], current until restore is called. It is for
// tests and benchmarks, and must not race with the making of machines.
func Use(s Set) (restore func()) {
	previous := current
	current = s
	return func() { current = previous }
}
