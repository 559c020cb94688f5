//go:build !amd64 || purego

package tpm

import "github.com/neuralkx/neuralkx/internal/isa"

// None of these is called, since package isa offers only the portable set.
var (
	vectorLoops func(set isa.Set, l layout, plain bool) loops
	tabulate    func(tables, signs *uint64, width, depth int)
	lookUps     []func(*lookup)
)
