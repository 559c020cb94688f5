package main

import (
	"math"

	"github.com/spf13/cobra"
)

func (l *lab) syncCommand() *cobra.Command {
	return l.measuring(&cobra.Command{
		Use:   "sync",
		Short: "Measure the rounds, messages and bytes that partners need",
		Example: `  nkxlab sync --agreement ppm:g=128,n=2..8
  nkxlab sync --agreement vvtpm:l=5,10,batch=1..2048:x2 --runs 200 --plot rounds.svg`,
	}, &sweep{}, 1000, syncReport, syncChart)
}

func syncReport(t *tally) (r record) {
	for _, q := range []struct {
		name string
		histogram
	}{{"rounds", t.rounds}, {"batches", t.batches}, {"messages", t.messages}, {"bytes", t.bytes}} {
		mean, stderr := q.mean()
		r.fields = append(r.fields,
			field{q.name + "_mean", mean}, field{q.name + "_stderr", stderr},
			field{q.name + "_min", q.percentile(0)}, field{q.name + "_median", q.percentile(50)},
			field{q.name + "_p90", q.percentile(90)}, field{q.name + "_p99", q.percentile(99)},
			field{q.name + "_max", q.percentile(100)})
	}
	bytes, _ := t.bytes.mean()
	r.cells = []field{
		{"rounds", meanCell(t.rounds)}, {"median", t.rounds.percentile(50)},
		{"99%", t.rounds.percentile(99)}, {"max", t.rounds.percentile(100)},
		{"messages", meanCell(t.messages)}, {"99%", t.messages.percentile(99)},
		{"bytes", math.Round(bytes)}, {"99%", t.bytes.percentile(99)},
	}
	return r
}

// syncChart shows the mean over a swept number, or else whole distributions.
func syncChart(tallies []*tally) chart {
	points := pointsOf(tallies)
	if x := sweptNumber(points); x != "" {
		return roundsChart(tallies, x)
	}
	varying, common := split(points)
	c := chart{title: common, x: "rounds", y: "share of runs synchronised", unit: true}
	for _, t := range tallies {
		s, seen := series{name: t.label(varying...), steps: true}, 0
		for _, rounds := range t.rounds.values() {
			seen += t.rounds[rounds]
			s.add(float64(rounds), exactly(float64(seen)/float64(t.runs)))
		}
		c.series = append(c.series, s)
	}
	return c
}

func roundsChart(tallies []*tally, x string) chart {
	return sweepChart(tallies, x, "mean rounds", func(t *tally) estimate { return t.rounds.estimate() })
}
