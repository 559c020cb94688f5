package attack

import (
	"bytes"

	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

type ppmSchedule struct{ batches int }

func (s *ppmSchedule) Next(in *ppm.Inputs, used int, over bool) (compare, stalled bool) {
	if s.batches++; s.batches%64 == 0 {
		return false, true
	}
	return over && 8*used <= 5*in.Rounds(), false
}

type treeSchedule struct{ agreed int }

func (t *treeSchedule) Next(p *tpm.Params, a, b tpm.Outputs) bool {
	period := 2 * p.L * p.L
	if p.Batch >= min(period, 64) {
		return true
	}
	if !bytes.Equal(a, b) {
		t.agreed = 0
		return false
	}
	if t.agreed += p.Batch; t.agreed < period {
		return false
	}
	t.agreed = 0
	return true
}

func unitInputs(x *tpm.Inputs, round, k, n int, dst []byte) []byte {
	dst = append(dst[:0], make([]byte, (n+7)/8)...)
	for j := range n {
		dst[j/8] |= byte(x.At(round, 0, k, j)>>1&1) << (j % 8)
	}
	return dst
}
