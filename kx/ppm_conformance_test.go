package kx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/kxtest"
	"github.com/neuralkx/neuralkx/kx/ppm"
)

func TestPPMConformance(t *testing.T) {
	for _, p := range []ppm.Params{{}, {G: 2, N: 1}, {G: 129, N: 3}, {G: 600, N: 2}} {
		a, err := kx.PPM(p)
		require.NoError(t, err)
		t.Run(a.Name(), func(t *testing.T) { kxtest.Run(t, a) })
	}
}
