package main

import (
	"cmp"
	"math"
	"slices"
)

// A chart says what to plot; plot.go knows how.
type chart struct {
	title, x, y string
	unit        bool     // y is a share, so show 0 to 1
	categories  []string // the names of x = 0, 1, ..., if it is no number
	series      []series
}

type series struct {
	name    string // series of one name share a colour and a line of the legend
	samples []sample

	marked, dashed, steps, unjoined bool
	follows                         bool // has the colour of the series before
}

type sample struct {
	x float64
	estimate
}

func exactly(y float64) estimate { return estimate{y, y, y} }

// add leaves out what is unknown.
func (s *series) add(x float64, y estimate) {
	if math.IsNaN(y.low) {
		y = exactly(y.value)
	}
	if !math.IsNaN(y.value) {
		s.samples = append(s.samples, sample{x, y})
	}
}

func pointsOf(tallies []*tally) (points []point) {
	for _, t := range tallies {
		points = append(points, t.point)
	}
	return points
}

// sweptNumber is the numeric parameter of all points that has the most values,
// or "" if none varies. Those of different machines are not comparable.
func sweptNumber(points []point) (best string) {
	varying, _ := split(points)
	for _, name := range varying {
		lacks := func(p point) bool { _, ok := p.parameters[name].(int); return !ok }
		if !slices.ContainsFunc(points, lacks) && distinct(points, name) > max(distinct(points, best), distinct(points, "kind")) {
			best = name
		}
	}
	return best
}

func without(names []string, drop ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(drop, name) })
}

var axisNames = map[string]string{
	"g": "state bits G", "k": "hidden units K", "n": "inputs N", "l": "synaptic depth L", "m": "machines M for each lane",
}

// sweepChart plots y over parameter x, with a series for each combination of
// the others; or, if x is "", over the points themselves.
func sweepChart(tallies []*tally, x, yName string, y func(*tally) estimate) chart {
	varying, common := split(pointsOf(tallies))
	c := chart{title: common, x: cmp.Or(axisNames[x], x), y: yName + ", with 95% intervals"}
	for i, t := range tallies {
		name, at := "", i
		if x == "" {
			c.categories = append(c.categories, t.label(varying...))
		} else {
			name, at = t.label(without(varying, x)...), t.parameters[x].(int)
		}
		which := slices.IndexFunc(c.series, func(s series) bool { return s.name == name })
		if which < 0 {
			which, c.series = len(c.series), append(c.series, series{name: name, marked: true, unjoined: x == ""})
		}
		c.series[which].add(float64(at), y(t))
	}
	for _, s := range c.series {
		slices.SortStableFunc(s.samples, func(a, b sample) int { return cmp.Compare(a.x, b.x) })
	}
	return c
}
