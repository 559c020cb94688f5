package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/attack"
)

// A sweep is agreements and attacks as the user wrote them. Empty is default.
type sweep struct {
	agreements []string
	attacks    string
	m, u, v    string
}

// A point is one combination of a sweep.
type point struct {
	agreement  string
	parameters map[string]any // by the names in parameterNames; ints and strings
	*attack.Experiment
}

var parameterNames = []string{"kind", "g", "k", "n", "l", "lanes", "batch", "rule", "attack", "m", "u", "v"}

// A catalogEntry makes an attack from the first few of m, u and v.
type catalogEntry struct {
	name  string
	takes int
	make  func(muv []int) attack.Attack
}

var catalog = []catalogEntry{
	{"simple", 0, func([]int) attack.Attack { return attack.Simple() }},
	{"geometric", 0, func([]int) attack.Attack { return attack.Geometric() }},
	{"majority", 1, func(a []int) attack.Attack { return attack.Majority(a[0]) }},
	{"majority-always", 1, func(a []int) attack.Attack { return attack.MajorityAlways(a[0]) }},
	{"genetic", 3, func(a []int) attack.Attack { return attack.Genetic(a[0], a[1], a[2]) }},
	{"lane-by-lane", 1, func(a []int) attack.Attack { return attack.LaneByLane(a[0]) }},
	{"probabilistic", 0, func([]int) attack.Attack { return attack.Probabilistic() }},
}

// settings are the names and defaults of an attack's numbers.
var settings = [...]struct{ name, preset string }{{"m", "100"}, {"u", "10"}, {"v", "20"}}

func attackNames() string {
	var names []string
	for _, entry := range catalog {
		names = append(names, entry.name)
	}
	return strings.Join(names, ", ")
}

func (s *sweep) agreementFlag(c *cobra.Command) {
	c.Flags().StringArrayVarP(&s.agreements, "agreement", "a", []string{"ppm", "vvtpm"},
		"`name` of an agreement, such as ppm:g=128,n=2..4 or tpm:l=3,5,batch=1; may be repeated")
}

func (s *sweep) attackFlags(c *cobra.Command, preset string) {
	f := c.Flags()
	f.StringVar(&s.attacks, "attack", preset, "`list` of: "+attackNames())
	f.StringVarP(&s.m, "machines", "m", "", "`budget` for each lane of majority, genetic and lane-by-lane (default 100)")
	f.StringVarP(&s.u, "fitness", "u", "", "genetic: a machine lives if it predicted `U` of the last V steps (default 10)")
	f.StringVarP(&s.v, "history", "v", "", "genetic: the `V` steps by which machines are judged (default 20)")
}

// points checks and prepares every combination.
func (s sweep) points() (points []point, err error) {
	attacks, err := s.expandAttacks()
	if err != nil {
		return nil, err
	}
	for _, pattern := range s.agreements {
		names, err := expandAgreement(pattern)
		if err != nil {
			return nil, fmt.Errorf("--agreement: %w", err)
		}
		if len(points)+len(names)*len(attacks) > maxPoints {
			return nil, errPoints
		}
		for _, name := range names {
			agreement, err := kx.Parse(name)
			if err != nil {
				return nil, err
			}
			for _, a := range attacks {
				p, err := newPoint(agreement, a)
				if err != nil {
					return nil, err
				}
				points = append(points, p)
			}
		}
	}
	return points, nil
}

// A choice is an attack with its numbers; the zero choice is no attack.
type choice struct {
	catalogEntry
	muv []int
}

func (s sweep) expandAttacks() (all []choice, err error) {
	if s.attacks == "" {
		all = []choice{{}}
	}
	given, taken := [...]string{s.m, s.u, s.v}, 0
	for name := range strings.FieldsFuncSeq(tidy(s.attacks), func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(catalog, func(e catalogEntry) bool { return e.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown attack %q; use %s", name, attackNames())
		}
		choices := []choice{{catalogEntry: catalog[i]}}
		for i, setting := range settings[:catalog[i].takes] {
			numbers, err := expandNumbers("-"+setting.name, cmp.Or(given[i], setting.preset))
			if err != nil {
				return nil, err
			}
			if len(all)+len(choices)*len(numbers) > maxPoints {
				return nil, errPoints
			}
			var longer []choice
			for _, c := range choices {
				for _, n := range numbers {
					longer = append(longer, choice{c.catalogEntry, append(slices.Clone(c.muv), n)})
				}
			}
			choices = longer
		}
		all, taken = append(all, choices...), max(taken, catalog[i].takes)
	}
	if len(all) == 0 {
		return nil, errNoAttack
	}
	for i := taken; i < len(given); i++ {
		if given[i] != "" {
			return nil, fmt.Errorf("-%s has no effect on the attacks chosen", settings[i].name)
		}
	}
	return all, nil
}

var errNoAttack = errors.New("--attack needs one of " + attackNames())

func newPoint(agreement kx.KeyAgreement, c choice) (p point, err error) {
	kind, list, _ := strings.Cut(agreement.Name(), ":")
	p = point{agreement: agreement.Name(), parameters: map[string]any{"kind": kind}}
	for item := range strings.SplitSeq(list, ",") {
		key, value, _ := strings.Cut(item, "=")
		if n, err := strconv.Atoi(value); err == nil {
			p.parameters[key] = n
		} else {
			p.parameters[key] = value
		}
	}
	var a *attack.Attack
	if c.make != nil {
		a, p.parameters["attack"] = new(c.make(c.muv)), c.name
	}
	for i, n := range c.muv {
		p.parameters[settings[i].name] = n
	}
	p.Experiment, err = attack.NewExperiment(agreement, a)
	return p, err
}

// fields begin every record of machine-readable output.
func (p point) fields(seed uint64) []field {
	fields := []field{{"agreement", p.agreement}}
	for _, name := range parameterNames[1:] {
		fields = append(fields, field{name, p.parameters[name]})
	}
	return append(fields, field{"seed", seed})
}

// label spells out those of the named parameters that p has.
func (p point) label(names ...string) string {
	var words []string
	for _, name := range names {
		switch value := p.parameters[name].(type) {
		case string:
			words = append(words, value)
		case int:
			words = append(words, fmt.Sprintf("%s=%d", name, value))
		}
	}
	return strings.Join(words, " ")
}

func (p point) attackLabel() string { return p.label("attack", "m", "u", "v") }

// split returns the parameters that differ between points, and a label of the rest.
func split(points []point) (varying []string, common string) {
	all := point{parameters: map[string]any{}}
	for _, p := range points {
		maps.Copy(all.parameters, p.parameters)
	}
	for _, name := range parameterNames {
		if distinct(points, name) > 1 {
			varying = append(varying, name)
		}
	}
	return varying, all.label(without(parameterNames, varying...)...)
}

// distinct counts the values of a parameter, among the points that have it.
func distinct(points []point, name string) int {
	seen := map[any]bool{}
	for _, p := range points {
		if value, ok := p.parameters[name]; ok {
			seen[value] = true
		}
	}
	return len(seen)
}
