package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func (l *lab) attackCommand() *cobra.Command {
	var s sweep
	c := &cobra.Command{
		Use:   "attack",
		Short: "Measure how often an eavesdropper who knows the inputs succeeds",
		Long: `Measure how often an eavesdropper who knows the inputs succeeds.

She succeeds if, when the partners synchronise, her one guess is the PPM's state
or has 98% of the weights of every lane. "exact" counts the guesses without an
error. "any of M" counts the runs in which every lane had some machine that
succeeded, although she may not have known which.`,
		Example: `  nkxlab attack --agreement ppm:g=128,n=4 --attack probabilistic --runs 1000 --json
  nkxlab attack --agreement tpm:l=3..6,batch=1 --attack geometric,majority --plot success.png`,
		PreRunE: func(*cobra.Command, []string) error {
			if s.attacks == "" {
				return errNoAttack
			}
			return nil
		},
	}
	s.attackFlags(c, "probabilistic")
	return l.measuring(c, &s, 100, attackReport, func(tallies []*tally) chart {
		return successChart(tallies, sweptNumber(pointsOf(tallies)))
	})
}

func (t *tally) success() estimate { return proportion(t.successes, t.synced) }

// laneRate has no interval: the lanes of a run end together, and so are not
// independent samples.
func (t *tally) laneRate() float64 {
	lanes, _ := t.parameters["lanes"].(int)
	return float64(t.lanes) / float64(t.synced) / float64(max(lanes, 1))
}

func attackReport(t *tally) record {
	rate := t.success()
	var anyOfM any
	if t.parameters["m"] != nil {
		anyOfM = t.any
	}
	return record{
		fields: []field{
			{"successes", t.successes}, {"rate", rate.value}, {"rate_low", rate.low}, {"rate_high", rate.high},
			{"exact", t.exact}, {"any_of_m", t.any}, {"any_whole", t.whole}, {"lane_rate", t.laneRate()},
		},
		cells: []field{
			{"successes", t.successes}, {"rate (95% interval)", rateCell(rate)},
			{"exact", t.exact}, {"any of M", anyOfM}, {"of lanes", percent(t.laneRate())},
		},
	}
}

func rateCell(e estimate) string {
	return fmt.Sprintf("%s (%s to %s)", percent(e.value), percent(e.low), percent(e.high))
}

func successChart(tallies []*tally, x string) chart {
	c := sweepChart(tallies, x, "success", (*tally).success)
	c.unit = true
	return c
}
