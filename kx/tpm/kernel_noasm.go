//go:build !amd64 || purego

package tpm

import "github.com/neuralkx/neuralkx/internal/isa"

func vectorLoops(isa.Set, layout) loops { panic("tpm: no vector kernels in this build") }
