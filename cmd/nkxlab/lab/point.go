package lab

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/attack"
)

// A point is one combination of a sweep.
type point struct {
	agreement       kx.KeyAgreement
	parameters      // all of them
	variant, attack parameters
	options         attack.Options
	*attack.Experiment
}

// A parameter is one thing that may be swept.
type parameter struct {
	name  string
	value any    // a float64 or a string
	axis  string // its meaning in words, if axisNames lacks it
}

type parameters []parameter

var agreementParameters = []string{"g", "k", "n", "l", "lanes", "batch", "rule"}

func (ps parameters) get(name string) parameter {
	if i := slices.IndexFunc(ps, func(p parameter) bool { return p.name == name }); i >= 0 {
		return ps[i]
	}
	return parameter{}
}

// number is 0 for a parameter that is absent.
func (ps parameters) number(name string) float64 {
	x, _ := ps.get(name).value.(float64)
	return x
}

func (ps parameters) keep(wanted func(name string) bool) parameters {
	return slices.DeleteFunc(slices.Clone(ps), func(p parameter) bool { return !wanted(p.name) })
}

func (ps parameters) only(names ...string) parameters {
	return ps.keep(func(name string) bool { return slices.Contains(names, name) })
}

func (ps parameters) except(names ...string) parameters {
	return ps.keep(func(name string) bool { return !slices.Contains(names, name) })
}

// label is the short form, as on the command line.
func (ps parameters) label(separator string) string {
	return joined(ps, separator, func(p parameter) string {
		if word, ok := p.value.(string); ok {
			return word
		}
		return p.name + "=" + text(p.value, "")
	})
}

// words is the form for plots.
func (ps parameters) words() string { return joined(ps, ", ", parameter.words) }

var ruleWords = map[any]string{"walk": "random walk", "hebb": "Hebbian rule", "antihebb": "anti-Hebbian rule"}

func (p parameter) words() string {
	value := text(p.value, "")
	switch {
	case p.name == "kind":
		return strings.ToUpper(value)
	case p.name == "rule":
		return cmp.Or(ruleWords[p.value], value)
	case p.name == "attack" && value == allAttacks:
		return "all attacks"
	case p.name == "attack":
		return value + " attack"
	case p.name == "lanes" && value == "1":
		return "1 lane"
	case p.name == "lanes", p.name == "parties":
		return value + " " + p.name
	case p.name == "watch":
		return "watched for " + value + " rounds"
	case len(p.name) == 1:
		return strings.ToUpper(p.name) + " = " + value
	}
	return strings.ReplaceAll(p.name, "-", " ") + " " + value
}

var axisNames = map[string]string{
	"g": "state bits G", "k": "hidden units K", "n": "inputs N", "l": "synaptic depth L",
	"batch": "rounds in a batch", "m": "machines M for each lane",
}

func (p parameter) axisName() string { return cmp.Or(p.axis, axisNames[p.name], p.name) }

// fields begin every record of machine-readable output.
func (p point) fields(seed uint64) []field {
	fields := []field{{"agreement", p.agreement.Name()}}
	for _, name := range slices.Concat(agreementParameters, []string{"attack"}, flagSettings) {
		fields = append(fields, field{name, p.get(name).value})
	}
	return append(fields, field{"seed", seed})
}

// closingFields end those records.
func (p point) closingFields() []field {
	return []field{
		{"variant", unlessZero(p.variant.label(","))},
		{"tune", unlessZero(p.attack.except("attack").except(flagSettings...).label(","))},
		{"max_rounds", unlessZero(p.options.MaxRounds)},
	}
}

// cells begin every row of a table.
func (p point) cells() []field {
	cells := []field{{"agreement", strings.TrimSpace(p.agreement.Name() + " " + p.variant.label(","))}}
	if p.attack != nil {
		cells = append(cells, field{"attack", p.attack.label(" ")})
	}
	return cells
}

// key names all that determines the runs of p.
func (p point) key(seed uint64) string {
	o := p.options
	return fmt.Sprintf("%s %s; %s; seed=%d max-rounds=%d watch=%d stop-early=%t",
		p.agreement.Name(), p.variant.label(","), p.attack.label(" "), seed, o.MaxRounds, o.Watch, o.StopEarly)
}

// split returns the names of the parameters that differ between points, and the
// rest. A parameter that some points lack differs only if it is a variant's,
// since a machine's or an attack's goes with its kind.
func split(points []point) (varying []string, common parameters) {
	for _, p := range points {
		for _, q := range p.parameters {
			if slices.Contains(varying, q.name) || common.get(q.name).value != nil {
				continue
			}
			lacks := func(other point) bool { return other.get(q.name).value == nil }
			if distinct(points, q.name) > 1 || p.variant.get(q.name).value != nil && slices.ContainsFunc(points, lacks) {
				varying = append(varying, q.name)
			} else {
				common = append(common, q)
			}
		}
	}
	return varying, common
}

// distinct counts the values of a parameter, among the points that have it.
func distinct(points []point, name string) int {
	seen := map[any]bool{}
	for _, p := range points {
		if value := p.get(name).value; value != nil {
			seen[value] = true
		}
	}
	return len(seen)
}
