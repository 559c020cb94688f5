//go:build !amd64 || purego

package ppm

// kernels is indexed by isa.Set.
var kernels = [...]kernel{portable}
