//go:build !amd64 || purego

package isa

func best() Set { return Portable }

// ZeroUpper has work to do only on amd64.
func ZeroUpper() {}
