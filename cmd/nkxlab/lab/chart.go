package lab

import (
	"cmp"
	"math"
	"slices"
)

// A chart says what to plot; plot.go knows how.
type chart struct {
	title, setting string // what it shows, and the parameters common to all of it
	x, y           string
	logX, logY     bool
	unit           bool     // y is a share, so show up to 1
	categories     []string // the names of x = 0, 1, ..., if it is no number
	law            law      // that the marked series are fitted to
	series         []series
}

type series struct {
	name string // series of one name share a colour and a line of the legend
	data []datum

	marked, dashed, steps, unjoined bool
	follows                         bool // has the colour of the series before
	guide                           bool // is grey, being no result
}

type datum struct {
	x float64
	estimate
}

// add leaves out what is unknown.
func (s *series) add(x float64, y estimate) {
	if math.IsNaN(y.low) {
		y.low, y.high = y.value, y.value
	}
	if !math.IsNaN(y.value) {
		s.data = append(s.data, datum{x, y})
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
		lacks := func(p point) bool { _, ok := p.get(name).value.(float64); return !ok }
		if !slices.ContainsFunc(points, lacks) && distinct(points, name) > max(distinct(points, best), distinct(points, "kind")) {
			best = name
		}
	}
	return best
}

// sweepChart plots y over parameter x, with a series for each combination of
// the others; or, if x is "", over the points themselves.
func sweepChart(tallies []*tally, x, title, yName string, y func(*tally) estimate) chart {
	varying, common := split(pointsOf(tallies))
	c := chart{title: title, setting: common.except(x).words(), x: tallies[0].get(x).axisName(), y: yName + ", with 95% intervals"}
	for i, t := range tallies {
		name, at := "", float64(i)
		if x == "" {
			c.categories = append(c.categories, t.only(varying...).words())
		} else {
			name, at = t.only(varying...).except(x).words(), t.number(x)
		}
		which := slices.IndexFunc(c.series, func(s series) bool { return s.name == name })
		if which < 0 {
			which, c.series = len(c.series), append(c.series, series{name: name, marked: true, unjoined: x == ""})
		}
		c.series[which].add(at, y(t))
	}
	for _, s := range c.series {
		slices.SortStableFunc(s.data, func(a, b datum) int { return cmp.Compare(a.x, b.x) })
	}
	if swept := c.swept(); x != "" && len(swept) > 1 {
		last := swept[len(swept)-1]
		c.logX = swept[0] > 0 && last >= 30*swept[0] && last >= 3*swept[(len(swept)-1)/2]
	}
	return c
}

// swept lists the x of all marks in rising order, each once.
func (c chart) swept() (xs []float64) {
	for _, s := range c.series {
		for _, d := range s.data {
			if s.marked {
				xs = append(xs, d.x)
			}
		}
	}
	slices.Sort(xs)
	return slices.Compact(xs)
}

// fitted draws each series as marks beside its fit to a law, on the axes that
// make the law straight.
func (c chart) fitted(l law) chart {
	if l == noLaw {
		return c
	}
	measured := c.series
	c.law, c.logX, c.logY, c.series = l, l == power, true, nil
	for _, s := range measured {
		f := fitLaw(l, s.data)
		if math.IsNaN(f.b) {
			c.series = append(c.series, s)
			continue
		}
		line := series{name: f.words(), follows: true}
		for _, d := range s.data {
			if !d.open && (d.x > 0 || l != power) {
				line.add(d.x, exactly(f.at(d.x)))
			}
		}
		s.unjoined = true
		c.series = append(c.series, s, line)
	}
	return c
}
