package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type vec = reg.VecVirtual

// A set holds what differs between AVX2 and AVX-512.
type set struct {
	name       string
	bytes      int // in a vector
	chunkBytes int // of a table, in which shuffle looks up bytes
	vec        func() vec

	move, loadChunk func(src, dst Op)
	and, xor        func(a, b, dst Op)
	shuffle         func(at, table Op, dst ...Op) // with AVX-512, a mask may precede dst
}

var (
	avx2 = set{
		name: "AVX2", bytes: 32, chunkBytes: 16, vec: YMM,
		move: VMOVDQU, loadChunk: VBROADCASTI128, and: VPAND, xor: VPXOR,
		shuffle: func(at, table Op, dst ...Op) { VPSHUFB(at, table, dst[0]) },
	}
	avx512 = set{
		name: "AVX512", bytes: 64, chunkBytes: 64,
		shuffle: func(at, table Op, dst ...Op) { VPERMB(append([]Op{table, at}, dst...)...) }, vec: ZMM,
		move:      func(src, dst Op) { VMOVDQU64(src, dst) },
		loadChunk: func(src, dst Op) { VMOVDQU64(src, dst) },
		and:       func(a, b, dst Op) { VPANDQ(a, b, dst) },
		xor:       func(a, b, dst Op) { VPXORQ(a, b, dst) },
	}
)

func (s set) hasMasks() bool { return s.bytes == 64 }

// at addresses vector i from base.
func (s set) at(base reg.Register, i int) Mem { return Mem{Base: base, Disp: i * s.bytes} }

// loadRow loads a row whose entries have width bytes.
func (s set) loadRow(row reg.Register, width int) (vecs []vec) {
	for i := range width * rounds / s.bytes {
		v := s.vec()
		s.move(s.at(row, i), v)
		vecs = append(vecs, v)
	}
	return vecs
}

func (s set) storeRow(vecs []vec, row reg.Register) {
	for i, v := range vecs {
		s.move(v, s.at(row, i))
	}
}

// broadcast fills a vector from r with one of the VPBROADCAST instructions.
func (s set) broadcast(instruction func(...Op), r reg.Register) vec {
	v := s.vec()
	VMOVQ(r, v.AsX())
	instruction(v.AsX(), v)
	return v
}

// constant fills a vector with copies of word.
func (s set) constant(word uint64) vec {
	r := GP64()
	MOVQ(U64(word), r)
	return s.broadcast(VPBROADCASTQ, r)
}

// narrowOrder is the permutation of quadwords that undoes the interleaving of
// VPACKUSWB.
func (s set) narrowOrder() Op {
	if !s.hasMasks() {
		return U8(0b11_01_10_00)
	}
	r, order := GP64(), s.vec()
	MOVQ(U64(0x0705030106040200), r)
	VMOVQ(r, order.AsX())
	VPMOVZXBQ(order.AsX(), order)
	return order
}

// narrow packs words into bytes, in order. With VPACKUSWB they must be below
// 256; with VPACKSSWB they keep their signs.
func (s set) narrow(pack func(...Op), words []vec, order Op) (bytes []vec) {
	for i := 0; i < len(words); i += 2 {
		v := words[i]
		pack(words[i+1], v, v)
		if s.hasMasks() {
			VPERMQ(v, order, v)
		} else {
			VPERMQ(order, v, v)
		}
		bytes = append(bytes, v)
	}
	return bytes
}

// shuffleWhere sets dst to table[at] in the bytes whose top bit is set in where.
func (s set) shuffleWhere(where, at, table, dst vec) {
	if s.hasMasks() {
		k := K()
		VPMOVB2M(where, k)
		s.shuffle(at, table, k, dst)
		return
	}
	found := s.vec()
	s.shuffle(at, table, found)
	VPBLENDVB(where, found, dst, dst)
}

// moveWhereEqual sets dst to src in the entries, of width bytes, where dst equals other.
func (s set) moveWhereEqual(width int, other, src, dst vec) {
	compare, move := VPCMPEQB, VMOVDQU8
	if width == 2 {
		compare, move = VPCMPEQW, VMOVDQU16
	}
	if s.hasMasks() {
		k := K()
		compare(other, dst, k)
		move(src, k, dst)
		return
	}
	equal := s.vec()
	compare(other, dst, equal)
	VPBLENDVB(equal, src, dst, dst)
}

// below returns a word with a bit set for each of a row's words that is below limit.
func (s set) below(words []vec, limit vec) reg.Register {
	if s.hasMasks() {
		const less = U8(1)
		word, low, high := GP64(), K(), K()
		VPCMPUW(less, limit, words[0], low)
		VPCMPUW(less, limit, words[1], high)
		KUNPCKDQ(low, high, low)
		KMOVQ(low, word)
		return word
	}
	for _, v := range words {
		larger := s.vec()
		VPMAXUW(limit, v, larger)
		VPCMPEQW(larger, v, v)
	}
	word := s.signs(s.narrow(VPACKSSWB, words, s.narrowOrder()))
	NOTQ(word)
	return word
}

// zeros returns a word with a bit set for each of a row's bytes that is zero.
func (s set) zeros(bytes []vec, zero vec) reg.Register {
	if s.hasMasks() {
		word, k := GP64(), K()
		VPCMPEQB(zero, bytes[0], k)
		KMOVQ(k, word)
		return word
	}
	for _, v := range bytes {
		VPCMPEQB(zero, v, v)
	}
	return s.signs(bytes)
}

// signs returns a word with the top bit of each of a row's bytes. It is AVX2.
func (s set) signs(bytes []vec) reg.Register {
	word, high := GP64(), GP64()
	VPMOVMSKB(bytes[0], word.As32())
	VPMOVMSKB(bytes[1], high.As32())
	SHLQ(U8(32), high)
	ORQ(high, word)
	return word
}
