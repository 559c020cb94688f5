package attack

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/ppm"
	"github.com/neuralkx/neuralkx/kx/tpm"
)

// An Experiment is an agreement and perhaps an attack on it. It is safe for
// concurrent use.
type Experiment struct {
	start  func(randomness) (partners, error)
	rules  rules
	limits kx.Limits
	cost   Cost
}

// A Result describes one run. It is the zero Result if the partners reached the
// agreement's limit on messages.
type Result struct {
	Synced bool

	// Until the partners' states were equal, or for a PPM complementary:
	Rounds  int // outer rounds of a PPM; all rounds of a VVTPM, in whole batches
	Batches int

	// Until both partners knew it, as package kx would send them:
	Messages, Bytes int

	// What the eavesdropper had at the first of those moments.
	Verdict
}

// NewExperiment prepares runs of a neural agreement of package kx. With a nil
// attack nobody listens. Its errors match [ErrParameter].
func NewExperiment(agreement kx.KeyAgreement, attack *Attack) (*Experiment, error) {
	if attack != nil {
		if attack.invalid != nil {
			return nil, attack.invalid
		}
		attack = new(*attack)
	}
	e := &Experiment{limits: kx.LimitsOf(agreement)}
	var applies bool
	switch a := agreement.(type) {
	case interface{ Params() ppm.Params }:
		p := a.Params()
		e.start = func(r randomness) (partners, error) { return newPPMPartners(p, attack, r) }
		e.rules, e.cost, applies = ppmRules, ppmCost(p, attack, e.limits), attack == nil || attack.PPM != nil
	case interface{ Params() tpm.Params }:
		p := a.Params()
		e.start = func(r randomness) (partners, error) { return newTreePartners(p, attack, r) }
		e.rules, e.cost, applies = treeRules(p), treeCost(p, attack, e.limits), attack == nil || attack.Lane != nil
	default:
		return nil, fmt.Errorf("%w: %q is not a neural agreement", ErrParameter, agreement.Name())
	}
	if !applies {
		return nil, fmt.Errorf("%w: there is no %s attack on %s", ErrParameter, attack.Name, agreement.Name())
	}
	if e.cost.Bytes > MaxBytes {
		return nil, fmt.Errorf("%w: one run would take %d MiB, above the limit of %d MiB", ErrParameter, e.cost.Bytes>>20, MaxBytes>>20)
	}
	return e, nil
}

// newRandomness derives three independent streams, so that the partners' run
// is the same under every attack and tells the eavesdropper's dice nothing.
func newRandomness(seed uint64, run int) randomness {
	derive := func(use string) [32]byte {
		return sha256.Sum256(fmt.Appendf(nil, "nkxlab %s %d %d", use, seed, run))
	}
	return randomness{derive("inputs"), rand.NewChaCha8(derive("partners")), rand.NewChaCha8(derive("eavesdropper"))}
}

// Run simulates the run with that number of the series that seed determines.
func (e *Experiment) Run(ctx context.Context, seed uint64, run int) (Result, error) {
	s, err := e.start(newRandomness(seed, run))
	if err != nil {
		return Result{}, err
	}
	var (
		r            Result
		rounds, tags int
	)
	// The first message opens a batch, and the last confirms a tag.
	for batches := 1; batches+2 <= e.limits.Messages; batches++ {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		n, tagged, err := s.batch()
		if err != nil {
			return Result{}, err
		}
		if rounds += n; tagged {
			tags++
		}
		if !s.synced() {
			r.Synced = false // which a redraw can undo
			continue
		}
		if !r.Synced {
			r = Result{Synced: true, Rounds: rounds, Batches: batches}
			if r.Verdict, err = e.rules.judge(s); err != nil {
				return Result{}, err
			}
		}
		if tagged {
			r.Messages, r.Bytes = batches+2, wireBytes(e.limits, batches, tags)
			return r, nil
		}
	}
	return Result{}, nil
}

// wireBytes adds up the messages of a run. Each has a byte for its kind; the
// first has one batch of outputs, the last a tag, and the others two batches.
func wireBytes(l kx.Limits, batches, tags int) int {
	const tagBytes = 16
	outputs := (l.MessageBytes - 1 - tagBytes) / 2
	return batches + 2 + (2*batches+1)*outputs + (tags+1)*tagBytes
}
