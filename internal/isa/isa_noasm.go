//go:build !amd64 || purego

package isa

func best() Set { return Portable }
