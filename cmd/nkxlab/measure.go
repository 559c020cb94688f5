package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/kx/attack"
)

const maxRuns = 1_000_000_000

// A tally sums up the runs of one point. All but runs count only those in which
// the partners synchronised, for the others have no secret to find.
type tally struct {
	point
	wanted, runs, synced int

	rounds, batches, messages, bytes    histogram
	successes, exact, any, whole, lanes int
}

func (t *tally) add(r attack.Result) {
	if t.runs++; !r.Synced {
		return
	}
	t.synced++
	t.rounds[r.Rounds]++
	t.batches[r.Batches]++
	t.messages[r.Messages]++
	t.bytes[r.Bytes]++
	count := func(n *int, yes bool) {
		if yes {
			*n++
		}
	}
	count(&t.successes, r.Success)
	count(&t.exact, r.Exact)
	count(&t.any, r.Any)
	count(&t.whole, r.Whole)
	t.lanes += r.Lanes
}

// plan makes the empty tallies of a sweep.
func (s sweep) plan(runs int) (tallies []*tally, err error) {
	if runs < 1 || runs > maxRuns {
		return nil, fmt.Errorf("%d runs are outside 1 to %d", runs, maxRuns)
	}
	points, err := s.points()
	for _, p := range points {
		tallies = append(tallies, &tally{
			point: p, wanted: runs,
			rounds: histogram{}, batches: histogram{}, messages: histogram{}, bytes: histogram{},
		})
	}
	return tallies, err
}

func estimateSeconds(tallies []*tally) (seconds float64) {
	for _, t := range tallies {
		seconds += float64(t.wanted) * t.Cost().Seconds
	}
	return seconds
}

// A report turns a tally into output, after the fields that all share.
type report func(*tally) record

// measure fills and prints the tallies in turn. It returns those that it began.
func (l *lab) measure(ctx context.Context, tallies []*tally, out *printer, report report) ([]*tally, error) {
	for i, t := range tallies {
		err := t.Repeat(ctx, l.seed, t.wanted, func(r attack.Result) {
			t.add(r)
			l.progress.advance(t.Cost().Seconds, i, len(tallies), t.runs, t.wanted)
		})
		if errPrint := out.print(t.record(l.seed, report)); err != nil || errPrint != nil {
			return tallies[:i+1], cmp.Or(errPrint, out.flush(), err)
		}
	}
	return tallies, out.flush()
}

func (t *tally) record(seed uint64, report report) record {
	partial, runs := t.runs < t.wanted, fmt.Sprint(t.runs)
	if partial {
		runs = fmt.Sprintf("%d of %d (partial)", t.runs, t.wanted)
	}
	if t.synced < t.runs {
		runs += fmt.Sprintf(" (%d synced)", t.synced)
	}
	r := record{
		fields: append(t.fields(seed), field{"partial", partial}, field{"runs", t.runs}, field{"synced", t.synced}),
		cells:  []field{{"agreement", t.agreement}},
	}
	if label := t.attackLabel(); label != "" {
		r.cells = append(r.cells, field{"attack", label})
	}
	own := report(t)
	r.fields = append(r.fields, own.fields...)
	r.cells = append(append(r.cells, field{"runs", runs}), own.cells...)
	return r
}

// measuring completes a command that repeats runs over a sweep.
func (l *lab) measuring(c *cobra.Command, s *sweep, runs int, report report, draw func([]*tally) chart) *cobra.Command {
	var plotFile string
	s.agreementFlag(c)
	c.Flags().IntVar(&runs, "runs", runs, "runs for each point")
	plotFlag(c, &plotFile)
	c.Args = cobra.NoArgs
	c.RunE = func(c *cobra.Command, _ []string) error {
		tallies, err := s.plan(runs)
		if err := cmp.Or(err, checkPlotFile(plotFile)); err != nil {
			return err
		}
		if err := l.begin(estimateSeconds(tallies)); err != nil {
			return err
		}
		tallies, err = l.measure(c.Context(), tallies, l.newPrinter(), report)
		return cmp.Or(savePlot(plotFile, err != nil, func() chart { return draw(tallies) }), err)
	}
	return c
}
