package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx/attack"
)

// buildOutside builds testdata/outside as a module that requires this one.
func buildOutside(t *testing.T) (program string) {
	const module = "github.com/neuralkx/neuralkx"
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	dir := t.TempDir()
	goMod := strings.Replace(read(t, filepath.Join(root, "go.mod")), module, "example.org/outside", 1) +
		"\nrequire " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(root) + "\n"
	for name, content := range map[string]string{
		"go.mod": goMod, "go.sum": read(t, filepath.Join(root, "go.sum")), "main.go": read(t, "testdata/outside/main.go"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	program = filepath.Join(dir, "outside.exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program)
	build.Dir, build.Env = dir, append(os.Environ(), "GOWORK=off")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func TestAnOutsideModule(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a program")
	}
	program, plot := buildOutside(t), filepath.Join(t.TempDir(), "plot.svg")
	outside := func(line string, more ...string) []map[string]any {
		output, err := exec.CommandContext(t.Context(), program, append(strings.Fields("--json "+line), more...)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return objects(t, string(output))
	}

	// Its rule, with a stride of 1, is the random walk; a longer one is faster.
	const lane = " -a tpm:n=32,l=4,batch=1 --runs 60 "
	strides := outside("sync" + lane + "--variant stride=1,2")
	assert.Equal(t, objects(t, succeed(t, "sync --json"+lane))[0]["rounds_mean"], strides[0]["rounds_mean"])
	assert.Less(t, strides[1]["rounds_mean"], strides[0]["rounds_mean"])

	// Its attack and ours, on its rule and its inputs.
	points := outside("attack"+lane+"--variant stride=2..4,tilt=0.02 --attack stubborn,lane-by-lane,probabilistic --tune unit=0,1 --plot", plot)
	require.Len(t, points, 3*4)
	for _, p := range points {
		assert.Less(t, p["rate_low"], p["rate_high"])
		if p["attack"] != "stubborn" {
			assert.Greater(t, p["rate"], 0.3, p)
		}
	}
	for _, words := range []string{"size of a learning step", "stubborn attack, unit 1", "tilt 0.02"} {
		assert.Contains(t, read(t, plot), words)
	}

	// With one hidden unit its attack is right, and so it wins, alone or with ours.
	for _, p := range outside("attack -a tpm:k=1,n=32,l=4,batch=1 --variant stride=2 --attack stubborn,all --runs 30") {
		assert.Greater(t, p["rate"], 0.5)
	}
	// Its outputs mislead the geometric attack, but not the probabilistic one.
	points = outside("attack" + lane + "--variant inverted=0,1 --attack geometric,probabilistic")
	assert.Positive(t, points[0]["successes"])
	assert.Zero(t, points[2]["successes"])
	assert.Equal(t, points[1]["successes"], points[3]["successes"])

	fits := outside("sync -a tpm:n=32,l=4..16:x2,batch=1 --runs 60 --variant stride=2 --fit power")
	assert.InDelta(t, 2, fits[0]["b"], 0.5)
}

func TestCatalogsAreChecked(t *testing.T) {
	apply := func(*attack.Variant, float64) error { return nil }
	simple := func(Settings) (attack.Attack, error) { return attack.Simple(), nil }
	for want, c := range map[string]Catalog{
		`"all" is taken`:     {Attacks: []Attack{{Name: "all", Make: simple}}},
		`"l" is taken`:       {Attacks: []Attack{{Name: "own", Settings: Settings{"l": 1}, Make: simple}}},
		`"queries" is taken`: {Variants: []Variant{{Name: "queries", Apply: apply}}},
		"small letters":      {Variants: []Variant{{Name: "A,b", Apply: apply}}},
		"has no Make":        {Attacks: []Attack{{Name: "own"}}},
		"has no Apply":       {Variants: []Variant{{Name: "own"}}},
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, Run(t.Context(), c, []string{"sync"}, nil, &stderr))
		assert.Contains(t, stderr.String(), want)
	}
}
