package ppm

// kernels is indexed by isa.Set.
var kernels = [...]kernel{portable, portable, portable}
