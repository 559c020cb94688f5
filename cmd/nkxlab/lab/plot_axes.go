package lab

import (
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg/draw"
)

// scaleX gives a sweep a tick at each value, where there is room.
func (d *drawing) scaleX() {
	if d.categories != nil {
		d.NominalX(d.categories...)
		d.X.Min, d.X.Max = -0.5, float64(len(d.categories))-0.5
		if label := &d.X.Tick.Label; len(strings.Join(d.categories, "")) > 50 {
			label.Rotation, label.XAlign, label.YAlign = math.Pi/8, draw.XRight, draw.YTop
		}
		return
	}
	if d.logX {
		makeLogarithmic(&d.X, 1.05)
	}
	if swept := d.swept(); len(swept) > 1 && len(swept) <= 16 {
		d.X.Tick.Marker = ticksAt(swept...)
	}
}

func (d *drawing) scaleY() {
	if d.unit {
		d.Y.Max, d.Y.Tick.Marker = 1, ticksAt(-1, -0.8, -0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6, 0.8, 1)
	}
	if !d.logY {
		d.Y.Min = min(d.Y.Min, 0)
		return
	}
	if makeLogarithmic(&d.Y, 1.25); d.unit {
		d.Y.Max = 1
	}
}

// makeLogarithmic widens the axis by a factor at both ends. Its ticks are at the
// powers of ten, and at 2 and 5 times those if that leaves room.
func makeLogarithmic(axis *plot.Axis, factor float64) {
	if !(axis.Min > 0 && axis.Min <= axis.Max) { // it has no data
		axis.Min, axis.Max = 0.1, 1
	}
	axis.Min, axis.Max, axis.Scale = axis.Min/factor, axis.Max*factor, plot.LogScale{}
	multiples := []float64{1}
	if axis.Max < 3000*axis.Min {
		multiples = []float64{1, 2, 5}
	}
	var values []float64
	for exponent := int(math.Floor(math.Log10(axis.Min))); math.Pow10(exponent) <= axis.Max; exponent++ {
		for _, m := range multiples {
			// Dividing by a whole power of ten rounds as the decimal does.
			values = append(values, m*math.Pow10(max(exponent, 0))/math.Pow10(max(-exponent, 0)))
		}
	}
	axis.Tick.Marker = ticksAt(values...)
}

func ticksAt(values ...float64) plot.Ticker {
	return plot.TickerFunc(func(least, most float64) (ticks []plot.Tick) {
		for _, v := range values {
			if v >= least && v <= most {
				ticks = append(ticks, plot.Tick{Value: v, Label: tickLabel(v)})
			}
		}
		return ticks
	})
}

// tickLabel groups the digits of a large whole number by thousands.
func tickLabel(v float64) string {
	label := text(v, "")
	if v >= 10_000 && v == math.Trunc(v) {
		for at := len(label) - 3; at > 0; at -= 3 {
			label = label[:at] + "," + label[at:]
		}
	}
	return label
}
