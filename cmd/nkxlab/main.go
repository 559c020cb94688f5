// Command nkxlab simulates the neural key agreements and the attacks on them,
// all inside one process. docs/nkxlab.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

const (
	exitFailure     = 1
	exitUsage       = 2 // refused before any run
	exitInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// A lab holds what all commands share.
type lab struct {
	stdout, stderr io.Writer

	seed      uint64
	json, csv bool
	maxCPU    time.Duration

	progress *progress // set once the parameters have been accepted
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	l := &lab{stdout: stdout, stderr: stderr}
	root := &cobra.Command{
		Use:   "nkxlab",
		Short: "Measure neural key agreements and eavesdroppers on them, by simulation",
		Long: `Measure neural key agreements and eavesdroppers on them, by simulation.

Any value in --agreement, and --attack, -m, -u and -v, may be a list (2,4,8) or
a range (2..8, 2..8:2 or 1..1000:x10). Every combination is run.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.Uint64Var(&l.seed, "seed", 1, "determines every run, whatever the number of cores")
	flags.BoolVar(&l.json, "json", false, "print one JSON object a line")
	flags.BoolVar(&l.csv, "csv", false, "print CSV")
	flags.DurationVar(&l.maxCPU, "max-cpu", 6*time.Hour, "refuse work estimated to take more processor time")
	root.MarkFlagsMutuallyExclusive("json", "csv")
	root.AddCommand(l.syncCommand(), l.attackCommand(), l.traceCommand(), l.figuresCommand())
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if l.progress != nil {
		l.progress.stop()
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)), errors.Is(err, context.Canceled):
		fmt.Fprintln(stderr, "nkxlab: interrupted: the results are partial")
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "nkxlab:", err)
	if l.progress == nil {
		return exitUsage
	}
	return exitFailure
}

// begin refuses work of an estimated number of seconds, or starts its clock.
func (l *lab) begin(seconds float64) error {
	if err := l.checkCost(seconds); err != nil {
		return err
	}
	l.progress = startProgress(l.stderr, seconds)
	return nil
}

func (l *lab) checkCost(seconds float64) error {
	if seconds > l.maxCPU.Seconds() {
		return fmt.Errorf("this would take some %s of processor time, above the limit of %s; ask for less, or raise --max-cpu",
			roughly(seconds), l.maxCPU)
	}
	return nil
}
