package bench

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/attack"
	"github.com/neuralkx/neuralkx/kx/kxtest"
)

// labPaperTPM is the machine of the laboratory's two speed targets.
const labPaperTPM = "tpm:n=1000,l=10,batch=1"

func labExperiment(b *testing.B, name string, a *attack.Attack) *attack.Experiment {
	agreement, err := kx.Parse(name)
	require.NoError(b, err)
	e, err := attack.NewExperiment(agreement, a)
	require.NoError(b, err)
	return e
}

// labOneCore times runs one after another. Every attack meets the same runs.
func labOneCore(name string, a *attack.Attack) func(*testing.B) {
	return func(b *testing.B) {
		e := labExperiment(b, name, a)
		var work int64
		for run := 0; b.Loop(); run++ {
			r, err := e.Run(b.Context(), 1, run)
			require.NoError(b, err)
			work += r.Work
		}
		if a != nil {
			b.ReportMetric(float64(work)/float64(b.N), "work/op")
		}
	}
}

// labThroughKX times both sides of the real agreement, on one core.
func labThroughKX(name string) func(*testing.B) {
	return func(b *testing.B) {
		agreement, err := kx.Parse(name)
		require.NoError(b, err)
		var seed [32]byte
		for b.Loop() {
			rand.Read(seed[:])
			_, err := kxtest.Agree(agreement, seed, rand.Reader)
			require.NoError(b, err)
		}
	}
}

// BenchmarkLabSync sets "nkxlab sync" on all cores beside the agreement on one.
// On two cores it should take at most half the time a run.
func BenchmarkLabSync(b *testing.B) {
	b.Run("impl=kx", labThroughKX(labPaperTPM))
	b.Run("impl=nkxlab", func(b *testing.B) {
		require.NoError(b, labExperiment(b, labPaperTPM, nil).Repeat(b.Context(), 1, b.N, func(attack.Result) {}))
	})
}

// BenchmarkLabMajority should cost at most 60 times as much with the attack.
func BenchmarkLabMajority(b *testing.B) {
	b.Run("impl=none", labOneCore(labPaperTPM, nil))
	b.Run("impl=majority", labOneCore(labPaperTPM, new(attack.Majority(100))))
}

// BenchmarkLabChoices times the default VVTPM beside vvtpm-wide, whose budget is 10 ms.
func BenchmarkLabChoices(b *testing.B) {
	for _, name := range []string{"vvtpm", "vvtpm-wide"} {
		b.Run(name, labThroughKX(name))
	}
}

// BenchmarkAttack times one run under each attack, with 100 machines a lane
// where it has a budget.
func BenchmarkAttack(b *testing.B) {
	for _, name := range []string{"ppm", "vvtpm"} {
		b.Run("agreement="+name+"/impl=none", labOneCore(name, nil))
		for _, a := range []attack.Attack{
			attack.Simple(), attack.Geometric(), attack.Majority(100),
			attack.Genetic(100, 10, 20), attack.LaneByLane(100), attack.Probabilistic(),
		} {
			if name != "ppm" || a.PPM != nil {
				b.Run("agreement="+name+"/impl="+a.Name, labOneCore(name, &a))
			}
		}
	}
}
