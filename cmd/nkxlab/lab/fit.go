package lab

import (
	"fmt"
	"math"
	"slices"
)

// A law is a form of curve that is straight on logarithmic axes.
type law string

const (
	noLaw       law = ""
	power       law = "power"       // y = a·x^b
	exponential law = "exponential" // y = a·e^(b·x)
)

// straighten gives the coordinate against which log y is straight.
func (l law) straighten(x float64) float64 {
	if l == power {
		return math.Log(x)
	}
	return x
}

// A fit is a law with its constants. Those are NaN if the data cannot give them.
type fit struct {
	law
	points           int
	logA, b          float64
	logAErr, bErr    float64 // standard errors
	chiSquaredPerDoF float64
}

func (f fit) at(x float64) float64 { return math.Exp(f.logA + f.b*f.straighten(x)) }

// fitLaw maximises the likelihood by reweighted least squares. A proportion is
// binomial, so that a point without successes counts too; anything else has the
// relative error of its interval. Lower bounds are left out. Where the points
// scatter more than their errors allow, the errors of the fit grow to match.
func fitLaw(l law, data []datum) fit {
	nan := math.NaN()
	data = slices.DeleteFunc(slices.Clone(data), func(d datum) bool {
		return d.open || l == power && d.x <= 0 || d.trials == 0 && !(d.low > 0 && d.high > d.low)
	})
	f := fit{l, len(data), nan, nan, nan, nan, nan}
	informative := map[float64]bool{}
	for _, d := range data {
		if d.value > 0 {
			informative[d.x] = true
		}
	}
	if len(informative) < 2 {
		return f
	}
	const iterations = 100
	for i := range iterations {
		var w, wx, wy, wxx, wxy, chiSquared float64
		for _, d := range data {
			expected := (d.low + d.high) / 2
			if i > 0 {
				expected = f.at(d.x)
			}
			y, weight := d.linearise(expected)
			x, residual := l.straighten(d.x), y-math.Log(expected)
			w, wx, wy, wxx, wxy = w+weight, wx+weight*x, wy+weight*y, wxx+weight*x*x, wxy+weight*x*y
			chiSquared += weight * residual * residual
		}
		spread, scale := w*wxx-wx*wx, 1.0
		if len(data) > 2 {
			f.chiSquaredPerDoF = chiSquared / float64(len(data)-2)
			scale = max(1, f.chiSquaredPerDoF)
		}
		f.logA, f.b = (wxx*wy-wx*wxy)/spread, (w*wxy-wx*wy)/spread
		f.logAErr, f.bErr = math.Sqrt(scale*wxx/spread), math.Sqrt(scale*w/spread)
	}
	return f
}

// linearise returns log y, to first order around what is expected, and the
// inverse of its variance.
func (d datum) linearise(expected float64) (y, weight float64) {
	if d.trials == 0 {
		relative := math.Log(d.high/d.low) / (2 * z95)
		return math.Log(d.value), 1 / (relative * relative)
	}
	n := float64(d.trials)
	return math.Log(expected) + d.value/expected - 1, n * expected / max(1-expected, 0.5/n)
}

// fitRecords has a record for each series of a chart with a law.
func fitRecords(c chart) (records []record) {
	for _, s := range c.series {
		if !s.marked {
			continue
		}
		f := fitLaw(c.law, s.data)
		a, formula := math.Exp(f.logA), "y = a·e^(b·x)"
		if c.law == power {
			formula = "y = a·x^b"
		}
		records = append(records, record{
			fields: []field{
				{"series", s.name}, {"x", c.x}, {"y", c.y}, {"law", string(c.law)}, {"points", f.points},
				{"a", a}, {"a_stderr", a * f.logAErr}, {"b", f.b}, {"b_stderr", f.bErr}, {"chi2_per_dof", f.chiSquaredPerDoF},
			},
			cells: []field{
				{"series", unlessZero(s.name)}, {"law", formula}, {"points", f.points},
				{"a", withError(a, a*f.logAErr)}, {"b", withError(f.b, f.bErr)}, {"χ²/dof", math.Round(10*f.chiSquaredPerDoF) / 10},
			},
		})
	}
	return records
}

// words is for a legend.
func (f fit) words() string {
	if f.law == power {
		return fmt.Sprint("fit: power ", withError(f.b, f.bErr))
	}
	return fmt.Sprint("fit: exponent ", withError(f.b, f.bErr))
}
