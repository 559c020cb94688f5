package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A figure is a table, a plot or both.
type figure struct {
	name string

	// Either it repeats runs,
	parts  []part
	report report
	draw   func([]*tally) chart // if it has a plot
	// or it follows single runs.
	traced *traced
}

type part struct {
	runs int
	sweep
}

// traced follows the first runs of each point of a sweep.
type traced struct {
	part
	rounds int
	scaled bool                     // whether more runs make it better
	table  func([][]trace) []record // by point and run; if it has a table
	draw   func([][]trace) chart    // if it has a plot
}

func (f figure) plotted() bool { return f.draw != nil || f.traced != nil && f.traced.draw != nil }
func (f figure) tabled() bool  { return f.traced == nil || f.traced.table != nil }

func figureNames() (names []string) {
	for _, f := range figures {
		names = append(names, f.name)
	}
	return names
}

// A job is a figure, ready to run.
type job struct {
	figure
	tallies       []*tally
	plot, csvFile string // paths, or ""
}

func (l *lab) figuresCommand() *cobra.Command {
	var (
		dir, format string
		scale       float64
	)
	c := &cobra.Command{
		Use:   "figures [name...]",
		Short: "Make the figures and tables of docs/papers.md",
		Long: `Make the figures and tables of docs/papers.md, or those named:

  ` + strings.Join(figureNames(), "\n  ") + `

Plots go to the directory --out, and tables to standard output as Markdown or
JSON. Since their columns differ, --csv writes a file for each beside the plots.`,
		Example:   "  nkxlab figures --out docs/img\n  nkxlab figures --scale 0.1 batching defaults",
		ValidArgs: figureNames(),
		Args:      cobra.OnlyValidArgs,
		RunE: func(c *cobra.Command, names []string) error {
			jobs, seconds, err := l.planFigures(names, scale, dir, format)
			if err != nil {
				return err
			}
			if err := l.checkCost(seconds); err != nil {
				return err
			}
			if err := prepareFiles(dir, jobs); err != nil {
				return err
			}
			l.progress = startProgress(l.stderr, seconds)
			for _, j := range jobs {
				if err := l.makeFigure(c.Context(), j); err != nil {
					return err
				}
			}
			return nil
		},
	}
	c.Flags().StringVar(&dir, "out", "figures", "`directory` for the plots")
	c.Flags().StringVar(&format, "format", "png", "of the plots: png or svg")
	c.Flags().Float64Var(&scale, "scale", 1, "multiply the numbers of runs")
	return c
}

const maxScale = 10_000

func (l *lab) planFigures(names []string, scale float64, dir, format string) (jobs []job, seconds float64, err error) {
	if !(scale > 0 && scale <= maxScale) {
		return nil, 0, fmt.Errorf("--scale must be above 0 and at most %d", maxScale)
	}
	if format != "png" && format != "svg" {
		return nil, 0, fmt.Errorf("--format %q is neither png nor svg", format)
	}
	for _, f := range figures {
		if len(names) > 0 && !slices.Contains(names, f.name) {
			continue
		}
		j, parts, scale := job{figure: f}, f.parts, scale
		if f.traced != nil {
			// All of its traces are kept, so it grows only so far.
			if parts, scale = []part{f.traced.part}, min(scale, 100); !f.traced.scaled {
				scale = 1
			}
		}
		for _, p := range parts {
			tallies, err := p.plan(int(math.Ceil(float64(p.runs) * scale)))
			if err != nil {
				return nil, 0, err
			}
			j.tallies = append(j.tallies, tallies...)
		}
		if f.plotted() {
			j.plot = filepath.Join(dir, f.name+"."+format)
		}
		if f.tabled() && l.csv {
			j.csvFile = filepath.Join(dir, f.name+".csv")
		}
		jobs, seconds = append(jobs, j), seconds+estimateSeconds(j.tallies)
	}
	return jobs, seconds, nil
}

func prepareFiles(dir string, jobs []job) error {
	for _, j := range jobs {
		for _, path := range without([]string{j.plot, j.csvFile}, "") {
			if err := cmp.Or(os.MkdirAll(filepath.Clean(dir), 0o777), checkWritable(path)); err != nil {
				return err
			}
		}
	}
	return nil
}

// makeFigure, if interrupted, gives a partial table but keeps the old plot.
func (l *lab) makeFigure(ctx context.Context, j job) (err error) {
	stdout := l.progress.clearing(l.stdout)
	out := markdownPrinter(stdout)
	switch {
	case j.csvFile != "":
		f, errCreate := os.Create(j.csvFile)
		if errCreate != nil {
			return errCreate
		}
		defer func() { err = cmp.Or(f.Close(), err) }()
		out = csvPrinter(f)
	case l.json:
		out = jsonPrinter(stdout, field{"figure", j.name})
	case j.tabled():
		if _, err := fmt.Fprintf(stdout, "\n## %s\n\n", j.name); err != nil {
			return err
		}
	}
	if j.traced != nil {
		return l.traceFigure(ctx, j, out)
	}
	if _, err := l.measure(ctx, j.tallies, out, j.report); err != nil {
		return err
	}
	return savePlot(j.plot, false, func() chart { return j.draw(j.tallies) })
}

func (l *lab) traceFigure(ctx context.Context, j job, out *printer) error {
	traces := make([][]trace, len(j.tallies))
	for i, t := range j.tallies {
		for run := range t.wanted {
			one, err := tracing{run: run, rounds: j.traced.rounds}.follow(ctx, t.point, l.seed, func(int) {})
			if err != nil {
				return err
			}
			traces[i] = append(traces[i], one)
			l.progress.advance(t.Cost().Seconds, i, len(j.tallies), run+1, t.wanted)
		}
	}
	if j.tabled() {
		for i, r := range j.traced.table(traces) {
			r.fields = append(j.tallies[i].fields(l.seed), r.fields...)
			if err := out.print(r); err != nil {
				return err
			}
		}
	}
	return savePlot(j.plot, false, func() chart { return j.traced.draw(traces) })
}
