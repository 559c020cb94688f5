package ppm

import (
	"encoding/binary"
	"math/bits"
)

// A kernel is the inner loops for one instruction set. They work on the rows
// of one block; bit t of a word belongs to its round t. The 8 and 16 are the
// bits of an index.
type kernel struct {
	// The sieves turn draws into indices below g, in place, and return the
	// rounds that are void.
	sieve8  func(rows []byte, g int) uint64
	sieve16 func(rows []byte, g, rejected int) uint64

	// The gathers look up w = s[π] for each slot, in a table that tabulate
	// wrote.
	gather8, gather16 func(weights []uint64, rows, table []byte)
	// packed is whether that table has a bit for each index, or else a byte.
	packed bool

	// extract packs the bits of x that the public mask selects.
	extract func(x, mask uint64) uint64
}

// tableBytes is a size that no index of the given width can overrun.
func (k *kernel) tableBytes(narrow bool) int {
	n := MaxG
	if narrow {
		n = 256
	}
	if k.packed {
		return n / 8
	}
	return n
}

func (k *kernel) tabulate(table []byte, state Bits) {
	for i, word := range state {
		if k.packed {
			binary.LittleEndian.PutUint64(table[8*i:], word)
			continue
		}
		for j := range 8 {
			// Copy a byte to all eight, keep bit b of byte b, and carry it up.
			spread := (word>>(8*j)&0xff*ones8&0x8040201008040201 + 0x7f*ones8) >> 7 & ones8
			binary.LittleEndian.PutUint64(table[64*i+8*j:], spread)
		}
	}
}

var portable = kernel{
	sieve8:   sieve8Go,
	sieve16:  sieve16Go,
	gather8:  gather8Go,
	gather16: gather16Go,
	extract:  extractGo,
}

// A 1 in each lane of a word.
const (
	ones8  = 0x0101010101010101
	ones16 = 0x0001000100010001
)

func sieve8Go(rows []byte, g int) (void uint64) {
	const top = 0x80 * ones8
	mask := uint64(g-1) * ones8
	var column [2 * maxSieveN]uint64
	slots := column[:len(rows)/blockRounds]
	for t := 0; t < blockRounds; t += 8 {
		distinct := uint64(top)
		for slot := range slots {
			cell := rows[slot*blockRounds+t:][:8]
			index := binary.LittleEndian.Uint64(cell) & mask
			binary.LittleEndian.PutUint64(cell, index)
			slots[slot] = index
			for _, earlier := range slots[:slot] {
				d := index ^ earlier
				distinct &= (d | top) - ones8 | d // a lane's top bit, unless it is 0
			}
		}
		void |= (distinct ^ top) * 0x0002040810204081 >> 56 << t
	}
	return void
}

func sieve16Go(rows []byte, g, rejected int) (void uint64) {
	const (
		top  = 0x8000 * ones16
		even = 0x0000ffff0000ffff
	)
	var column [2 * maxSieveN]uint64
	slots := column[:len(rows)/(2*blockRounds)]
	least := uint64(rejected) * ones16
	for t := 0; t < blockRounds; t += 4 {
		good := uint64(top)
		for slot := range slots {
			cell := rows[2*(slot*blockRounds+t):][:8]
			draws := binary.LittleEndian.Uint64(cell)
			a, b := draws&even*uint64(g), draws>>16&even*uint64(g)
			index, rest := a>>16&even|b&^even, a&even|b<<16&^even
			binary.LittleEndian.PutUint64(cell, index)
			good &= (rest | top) - least | rest // a lane's top bit, unless it is below least
			for _, earlier := range slots[:slot] {
				good &= index ^ earlier + (top - ones16) // indices have 12 bits
			}
			slots[slot] = index
		}
		void |= (good ^ top) * 0x0000200040008001 >> 60 << t
	}
	return void
}

func gather8Go(weights []uint64, rows, table []byte) {
	s := (*[256]byte)(table)
	for slot := range weights {
		row := (*[blockRounds]byte)(rows[slot*blockRounds:])
		var w uint64
		for t := blockRounds - 8; t >= 0; t -= 8 {
			at := func(i int) uint64 { return uint64(s[row[t+i]]) }
			w = w<<8 + (at(0) + 2*at(1) + 4*(at(2)+2*at(3))) + (at(4)+2*at(5)+4*(at(6)+2*at(7)))<<4
		}
		weights[slot] = w
	}
}

func gather16Go(weights []uint64, rows, table []byte) {
	s := (*[MaxG]byte)(table)
	for slot := range weights {
		row := (*[2 * blockRounds]byte)(rows[2*slot*blockRounds:])
		var w uint64
		for t := len(row) - 16; t >= 0; t -= 16 {
			cells := (*[16]byte)(row[t:])
			at := func(i int) uint64 { return uint64(s[binary.LittleEndian.Uint16(cells[2*i:])%MaxG]) }
			w = w<<8 + (at(0) + 2*at(1) + 4*(at(2)+2*at(3))) + (at(4)+2*at(5)+4*(at(6)+2*at(7)))<<4
		}
		weights[slot] = w
	}
}

func extractGo(x, mask uint64) (packed uint64) {
	for bit := uint64(1); mask != 0; mask, bit = mask&(mask-1), bit<<1 {
		packed |= bit & -(x >> (bits.TrailingZeros64(mask) & 63) & 1)
	}
	return packed
}
