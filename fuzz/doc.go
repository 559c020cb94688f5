// Package fuzz holds the fuzz targets, which docs/fuzzing.md lists. Plain
// go test replays their seeds; to search for more, run
//
//	go test -fuzz FuzzRead ./fuzz
//
// Each target is a function of its input alone: randomness is seeded, clocks
// are fixed, and transports are in memory and never block.
package fuzz
