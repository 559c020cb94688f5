// Command ppm generates the AVX2 and AVX-512 kernels of package kx/ppm, whose
// type kernel says what each function does.
package main

//go:generate go run . -out ../../../kx/ppm/kernel_amd64.s -stubs ../../../kx/ppm/stubs_amd64.go -pkg ppm

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rounds is the number of inner rounds in a block, and of indices in a row.
const rounds = 64

// A 1 in each lane of a word.
const (
	ones8  = 0x0101010101010101
	ones16 = 0x0001000100010001
)

func main() {
	ConstraintExpr("!purego")
	for _, s := range []set{avx2, avx512} {
		s.sieve()
		s.scale()
		s.trace()
		s.traceNarrow()
		s.gather8()
		s.gather16()
	}
	extract()
	Generate()
}

func (s set) text(name, signature string) {
	TEXT(name+s.name, NOSPLIT, signature)
	Pragma("noescape")
}

// sieve finds the least XOR of two indices in each round, which is 0 where one
// repeats.
func (s set) sieve() {
	s.text("sieve", "func(rows []byte, size int) uint64")
	size := Load(Param("size"), GP64())
	DECQ(size)
	mask := s.broadcast(VPBROADCASTB, size)
	first, end := bounds("rows")
	var least []vec
	for range rounds / s.bytes {
		least = append(least, s.constant(^uint64(0)))
	}
	row, earlier := GP64(), GP64()
	MOVQ(first, row)

	Label("row")
	indices := s.loadRow(row, 1)
	for _, v := range indices {
		s.and(mask, v, v)
	}
	s.storeRow(indices, row)
	MOVQ(first, earlier)
	CMPQ(earlier, row)
	JEQ(LabelRef("next"))

	Label("compare")
	for i, v := range indices {
		difference := s.vec()
		s.xor(s.at(earlier, i), v, difference)
		VPMINUB(difference, least[i], least[i])
	}
	loop("compare", earlier, rounds, row)

	Label("next")
	loop("row", row, rounds, end)
	s.returnZeros(least)
}

// bounds returns the start and the end of a slice of bytes.
func bounds(param string) (start, end reg.Register) {
	start, end = Load(Param(param).Base(), GP64()), Load(Param(param).Len(), GP64())
	ADDQ(start, end)
	return start, end
}

// loop moves pointer by step, and jumps to label unless it has reached end.
func loop(label string, pointer reg.Register, step int, end reg.Register) {
	LEAQ(Mem{Base: pointer, Disp: step}, pointer)
	CMPQ(pointer, end)
	JNE(LabelRef(label))
}

func (s set) returnZeros(bytes []vec) {
	Store(s.zeros(bytes, s.constant(0)), ReturnIndex(0))
	VZEROUPPER()
	RET()
}

func extract() {
	TEXT("extractBMI2", NOSPLIT, "func(x, mask uint64) uint64")
	x, mask := Load(Param("x"), GP64()), Load(Param("mask"), GP64())
	PEXTQ(mask, x, x)
	Store(x, ReturnIndex(0))
	RET()
}
