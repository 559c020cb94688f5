package fuzz

import (
	"bytes"
	"io"

	"github.com/neuralkx/neuralkx/internal/isa"
)

func eachKernel(f func()) {
	for _, set := range isa.Available() {
		restore := isa.Use(set)
		f()
		restore()
	}
}

// cycle repeats pattern without end, so that a short input reaches extreme
// states. An empty one gives random bytes.
func cycle(pattern []byte) io.Reader {
	if len(pattern) == 0 {
		return seeded()
	}
	r := bytes.NewReader(pattern)
	return readerFunc(func(p []byte) (int, error) {
		if r.Len() == 0 {
			r.Reset(pattern)
		}
		return r.Read(p)
	})
}

func take(r io.Reader, n int) []byte {
	b := make([]byte, n)
	must(io.ReadFull(r, b))
	return b
}
