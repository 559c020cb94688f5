package tpm

import (
	"errors"
	"fmt"
	"slices"
)

// Params describe a machine.
type Params struct {
	K     int  // hidden units per lane
	N     int  // inputs per hidden unit
	L     int  // synaptic depth: weights lie in -L..L
	Lanes int  // independent machines: 1 is the TPM, 2 the CVTPM
	Batch int  // rounds evaluated on frozen weights; 1 in the papers
	Rule  Rule // how weights move
}

// The limits on [Params]. Each parameter is at least 1.
const (
	MaxK     = 8
	MaxN     = 10_000
	MaxL     = 127
	MaxLanes = 64

	// MaxOutputs bounds Lanes·Batch, and so the size of a message.
	MaxOutputs = 1 << 18
	// MaxInputBytes bounds the inputs of one batch, Batch·Lanes·K·⌈N/8⌉ bytes,
	// and so the work and memory of a message.
	MaxInputBytes = 1 << 24
)

// Validate reports the first limit that p breaks.
func (p Params) Validate() error {
	for _, f := range [...]struct {
		name       string
		value, max int
	}{
		{"k", p.K, MaxK}, {"n", p.N, MaxN}, {"l", p.L, MaxL},
		{"lanes", p.Lanes, MaxLanes}, {"batch", p.Batch, MaxOutputs},
	} {
		if f.value < 1 || f.value > f.max {
			return fmt.Errorf("%s=%d is outside 1 to %d", f.name, f.value, f.max)
		}
	}
	if !p.Rule.known() {
		return errRule
	}
	if most := min(MaxOutputs, MaxInputBytes/p.laneBytes()) / p.Lanes; p.Batch > most {
		return fmt.Errorf("batch=%d is above %d, the most for k=%d, n=%d and lanes=%d: a batch may have %d outputs and %d bytes of inputs",
			p.Batch, most, p.K, p.N, p.Lanes, MaxOutputs, MaxInputBytes)
	}
	return nil
}

// unitBytes and laneBytes are the sizes of one round's inputs.
func (p Params) unitBytes() int { return ceilDiv(p.N, 8) }
func (p Params) laneBytes() int { return p.K * p.unitBytes() }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// A Rule says how a weight moves, given its input x and the lane's output τ.
type Rule int

const (
	Walk     Rule = iota // by x
	Hebb                 // by τ·x
	AntiHebb             // by -τ·x
)

var (
	ruleNames = []string{Walk: "walk", Hebb: "hebb", AntiHebb: "antihebb"}
	errRule   = errors.New("rule must be walk, hebb or antihebb")
)

func (r Rule) known() bool { return r >= Walk && r <= AntiHebb }

func (r Rule) String() string {
	if !r.known() {
		return fmt.Sprintf("Rule(%d)", int(r))
	}
	return ruleNames[r]
}

// ParseRule is the inverse of [Rule.String].
func ParseRule(name string) (Rule, error) {
	i := slices.Index(ruleNames, name)
	if i < 0 {
		return 0, errRule
	}
	return Rule(i), nil
}
