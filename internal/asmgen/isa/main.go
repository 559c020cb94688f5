// Isa generates the assembly of package isa.
package main

import "github.com/mmcloughlin/avo/build"

//go:generate go run . -out ../../isa/upper_amd64.s -stubs ../../isa/upper_amd64.go -pkg isa

func main() {
	build.ConstraintExpr("!purego")
	build.TEXT("vzeroupper", build.NOSPLIT, "func()")
	build.VZEROUPPER()
	build.RET()
	build.Generate()
}
