package lab

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/kx/attack"
)

// usualMoments is about the length of a trace without --every.
const usualMoments = 200

// tracing says which run to follow, how far, and how closely.
type tracing struct{ run, rounds, every int }

// A trace is one run of a point.
type trace struct {
	point
	moments []attack.Point
}

func (l *lab) traceCommand() *cobra.Command {
	var (
		s        sweep
		how      tracing
		plotFile string
		distance bool
	)
	c := &cobra.Command{
		Use:   "trace",
		Short: "Follow the overlaps of partners and eavesdropper through one run",
		Example: `  nkxlab trace --agreement ppm:g=128,n=4 --attack geometric --rounds 40
  nkxlab trace --agreement vvtpm --attack probabilistic --plot trace.png`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			points, err := s.points(l.catalog)
			if err != nil {
				return err
			}
			seconds, err := how.estimate(points)
			if err := cmp.Or(err, checkPlotFile(plotFile)); err != nil {
				return err
			}
			if err := l.begin(seconds); err != nil {
				return err
			}
			traces, err := l.printTraces(c.Context(), points, how)
			return cmp.Or(savePlot(plotFile, err != nil, traceChart(traces, distance)), err)
		},
	}
	l.agreementFlags(c, &s)
	l.attackFlags(c, &s, "")
	plotFlag(c, &plotFile)
	f := c.Flags()
	f.IntVar(&how.run, "run", 0, "which run of the seed's series, from 0")
	f.IntVar(&how.rounds, "rounds", 0, "go on for so many rounds (default: until the partners synchronise)")
	f.IntVar(&how.every, "every", 0, "rounds between two lines (default: for some 200 lines)")
	f.BoolVar(&distance, "distance", false, "plot the Frobenius distance, not the overlap")
	return c
}

// length returns the estimated rounds of a trace, and those between moments.
func (how tracing) length(p point) (rounds float64, every int) {
	rounds = cmp.Or(float64(how.rounds), p.Cost().Rounds)
	return rounds, max(cmp.Or(how.every, int(rounds/usualMoments)), int(p.number("batch")), 1)
}

func (how tracing) seconds(p point) float64 {
	const secondsPerByte = 2e-9 // of a run's memory, to measure one moment
	rounds, every := how.length(p)
	cost := p.Cost()
	return rounds * (cost.Seconds/cost.Rounds + float64(cost.Bytes)*secondsPerByte/float64(every))
}

func (how tracing) estimate(points []point) (seconds float64, err error) {
	if least, most := min(how.run, how.rounds, how.every), max(how.run, how.rounds, how.every); least < 0 || most > maxRuns {
		return 0, fmt.Errorf("--run, --rounds and --every must be from 0 to %d", maxRuns)
	}
	var moments float64
	for _, p := range points {
		rounds, every := how.length(p)
		seconds, moments = seconds+how.seconds(p), moments+rounds/float64(every)
	}
	if moments > maxLines {
		return 0, fmt.Errorf("this would print some %.0f lines, above the limit of %d; raise --every", moments, maxLines)
	}
	return seconds, nil
}

// follow returns what it has, even with an error. It reports each new round.
func (how tracing) follow(ctx context.Context, p point, seed uint64, reached func(round int)) (trace, error) {
	t := trace{point: p}
	_, every := how.length(p)
	err := p.Trace(ctx, seed, how.run, how.rounds, every, func(m attack.Point) {
		t.moments = append(t.moments, m)
		reached(m.Round)
	})
	return t, err
}

func (l *lab) printTraces(ctx context.Context, points []point, how tracing) (traces []trace, err error) {
	out := l.newPrinter()
	for i, p := range points {
		rounds, _ := how.length(p)
		var t trace
		last := 0
		t, err = how.follow(ctx, p, l.seed, func(round int) {
			l.progress.advance(how.seconds(p)*float64(round-last)/rounds, i, len(points), 0, 1)
			last = round
		})
		traces = append(traces, t)
		for _, m := range t.moments {
			if err := out.print(t.record(l.seed, how.run, m, err != nil)); err != nil {
				return traces, err
			}
		}
		if err != nil {
			break
		}
	}
	return traces, cmp.Or(out.flush(), err)
}

func (t trace) record(seed uint64, run int, m attack.Point, partial bool) record {
	listens := t.attack != nil
	if !listens {
		m.Eve = attack.Order{Overlap: math.NaN(), Distance: math.NaN()}
	}
	r := record{fields: append(t.fields(seed),
		field{"partial", partial}, field{"run", run}, field{"round", m.Round},
		field{"overlap", m.Partners.Overlap}, field{"distance", m.Partners.Distance},
		field{"eve_overlap", m.Eve.Overlap}, field{"eve_distance", m.Eve.Distance})}
	r.fields = append(r.fields, t.closingFields()...)
	order := func(who string, o attack.Order) []field {
		return []field{{who + " overlap", fmt.Sprintf("%.4f", o.Overlap)}, {who + " distance", fmt.Sprintf("%.2f", o.Distance)}}
	}
	r.cells = append([]field{t.cells()[0], {"round", m.Round}}, order("A-B", m.Partners)...)
	if listens {
		r.cells = append(append(r.cells, t.cells()[1]), order("A-E", m.Eve)...)
	}
	if partial {
		r.cells[0].value = fmt.Sprint(r.cells[0].value, " (partial)")
	}
	return r
}

func partnersOverlap(m attack.Point) float64  { return m.Partners.Overlap }
func partnersDistance(m attack.Point) float64 { return m.Partners.Distance }
func eveOverlap(m attack.Point) float64       { return m.Eve.Overlap }
func eveDistance(m attack.Point) float64      { return m.Eve.Distance }

func (t trace) series(name string, y func(attack.Point) float64) series {
	s := series{name: name}
	for _, m := range t.moments {
		s.add(float64(m.Round), exactly(y(m)))
	}
	return s
}

func traceChart(traces []trace, distance bool) chart {
	var points []point
	for _, t := range traces {
		points = append(points, t.point)
	}
	varying, common := split(points)
	c := chart{title: "Overlap with A through one run", setting: common.words(), x: "rounds", y: "overlap", unit: !distance}
	partners, eve := partnersOverlap, eveOverlap
	if distance {
		c.title, c.y, partners, eve = "Distance from A through one run", "Frobenius distance", partnersDistance, eveDistance
	}
	named := func(who string, own parameters) string {
		if len(own) == 0 {
			return who
		}
		return who + ": " + own.words()
	}
	drawn := map[string]bool{}
	for _, t := range traces {
		// The partners' run is the same under every attack.
		own := t.only(varying...)
		if name := named("B", own.keep(func(name string) bool { return t.attack.get(name).value == nil })); !drawn[name] {
			c.series, drawn[name] = append(c.series, t.series(name, partners)), true
		}
		if t.attack != nil {
			s := t.series(named("E", own), eve)
			s.dashed = true
			c.series = append(c.series, s)
		}
	}
	return c
}
