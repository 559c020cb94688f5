package ppm

import (
	"encoding/binary"
	"math/bits"
)

// threshold sets σ = θ(h) of one hidden unit with n inputs, for each block of
// sigma. The unit's weights in block b begin at weights[2nb], and its inputs x
// at xs[b·blockBytes].
func threshold(sigma Bits, n int, weights []uint64, xs []byte, blockBytes int) {
	if n == 4 { // the default, for which a formula takes a third of the time
		for b := range sigma {
			h0, h1, h2, h3 := differences(weights[8*b:], xs[b*blockBytes:])
			sigma[b] = h0&h1&(h2|h3) | h2&h3&(h0|h1)
		}
		return
	}
	for b := range sigma {
		sigma[b] = exceedsHalf(weights[2*n*b:][:n], xs[b*blockBytes:])
	}
}

// differences returns w xor x for the first four slots.
func differences(weights []uint64, xs []byte) (h0, h1, h2, h3 uint64) {
	w, x, le := (*[4]uint64)(weights), (*[32]byte)(xs), binary.LittleEndian
	return w[0] ^ le.Uint64(x[:]), w[1] ^ le.Uint64(x[8:]), w[2] ^ le.Uint64(x[16:]), w[3] ^ le.Uint64(x[24:])
}

// exceedsHalf returns the rounds of a block in which more than half of the
// weights differ from their inputs. It counts with one word for each bit of the
// count, from the complement of ⌊N/2⌋, so that it overflows in just those rounds.
func exceedsHalf(weights []uint64, xs []byte) (overflow uint64) {
	half := uint(len(weights) / 2)
	start := func(bit int) uint64 { return uint64(half>>bit&1) - 1 }
	ones, twos := start(0), start(1)
	var planes [7]uint64 // enough for N < 1024
	high := planes[:bits.Len(half>>2)]
	for p := range high {
		high[p] = start(p + 2)
	}
	for len(weights) > 0 {
		var carry uint64 // of four
		if len(weights) >= 4 {
			h0, h1, h2, h3 := differences(weights, xs)
			ones, h0 = fullAdder(ones, h0, h1)
			ones, h2 = fullAdder(ones, h2, h3)
			twos, carry = fullAdder(twos, h0, h2)
			weights, xs = weights[4:], xs[32:]
		} else {
			carry = weights[0] ^ binary.LittleEndian.Uint64(xs)
			ones, carry = ones^carry, ones&carry
			twos, carry = twos^carry, twos&carry
			weights, xs = weights[1:], xs[8:]
		}
		for p, plane := range high {
			high[p], carry = plane^carry, plane&carry
		}
		overflow |= carry
	}
	return overflow
}

func fullAdder(a, b, c uint64) (sum, carry uint64) { return a ^ b ^ c, a&b | (a^b)&c }
