package ppm

// Bits is a packed vector: bit i is bit i%64 of word i/64.
type Bits []uint64

// At returns bit i.
func (b Bits) At(i int) int { return int(b[i/64] >> (i % 64) & 1) }

// Set makes bit i the lowest bit of v.
func (b Bits) Set(i, v int) {
	b[i/64] = b[i/64]&^(1<<(i%64)) | uint64(v&1)<<(i%64)
}

// trim clears the bits from n on, all of which must be in the last word.
func (b Bits) trim(n int) { b[len(b)-1] &= ^uint64(0) >> (-n & 63) }
