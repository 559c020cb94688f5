package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/attack"
	"github.com/neuralkx/neuralkx/kx/kxtest"
)

// searchSpace is what search tries by default. It surrounds vvtpm-wide.
const searchSpace = "vvtpm:n=192,256,384,512,l=6..8,batch=160,192,224,256,lanes=6..36:2"

const (
	// A few runs find about how many lanes fit the budget, and more decide.
	fewRuns, budgetRuns = 5, 100
	// Each stage of attacks keeps one candidate in so many, and multiplies their
	// runs by as much.
	thinning = 3
)

// A search finds the agreements that resist an attack best within a budget.
type search struct {
	sweep
	messages int
	time     time.Duration
	runs     int // of each candidate in the first stage
}

// A candidate is an agreement that fits the budget.
type candidate struct {
	*tally   // under attack
	messages sample
	seconds  float64
}

func (l *lab) searchCommand() *cobra.Command {
	s := search{sweep: sweep{options: attack.Options{StopEarly: true}}}
	c := &cobra.Command{
		Use:   "search",
		Short: "Find the parameters that resist the attacks best within a budget",
		Long: `Find the parameters that resist the attacks best within a budget.

Of agreements that differ only in their lanes, it takes the widest whose mean
messages and processor time fit. It attacks those, keeps the best third, attacks
them three times as often, and so on. The winner comes first. It was chosen on
these very runs, so measure it afresh with "attack" and another --seed.`,
		Example: "  nkxlab search --messages 40 --time 10ms -m 300 --tune " + wideTuning + " --resume search.jsonl",
		Args:    cobra.NoArgs,
		RunE:    func(c *cobra.Command, _ []string) error { return l.search(c.Context(), s) },
	}
	f := c.Flags()
	f.StringArrayVarP(&s.agreements, "agreement", "a", []string{searchSpace}, "`names` of the agreements to choose from; may be repeated")
	f.IntVar(&s.messages, "messages", 40, "the most messages of a mean run")
	f.DurationVar(&s.time, "time", 10*time.Millisecond, "the most processor time of a mean run, for both sides")
	f.IntVar(&s.runs, "runs", 4, "runs for each candidate in the first stage")
	l.attackFlags(c, &s.sweep, allAttacks)
	l.resumeFlag(c)
	return c
}

func (l *lab) search(ctx context.Context, s search) error {
	tallies, err := l.plan(s.sweep, s.runs)
	if err != nil {
		return err
	}
	if s.messages < 1 || s.messages > kx.MaxMessages || s.time <= 0 {
		return fmt.Errorf("--messages must be from 1 to %d, and --time above 0", kx.MaxMessages)
	}
	if slices.ContainsFunc(tallies, func(t *tally) bool { return t.attack.label(" ") != tallies[0].attack.label(" ") }) {
		return errors.New("search takes one attack, with one value for each of its numbers")
	}
	shapes := byShape(tallies)
	var seconds float64
	for _, shape := range shapes {
		// Each stage costs about as much as the first.
		stages := 1 + math.Log(float64(len(shapes)))/math.Log(thinning)
		seconds += stages*l.estimateSeconds(shape[:1]) + budgetRuns*min(s.time.Seconds(), shape[0].Cost().Seconds)
	}
	if err := l.journal.read(); err != nil {
		return err
	}
	if err := l.begin(seconds); err != nil {
		return err
	}
	candidates, err := l.admit(ctx, s, shapes)
	if err == nil {
		err = l.race(ctx, candidates)
	}
	var records []record
	for _, c := range candidates {
		records = append(records, c.record(l.seed, c.report))
	}
	return cmp.Or(l.newPrinter().printAll(records), err)
}

// byShape groups the tallies that differ only in their lanes, the widest first.
func byShape(tallies []*tally) (shapes [][]*tally) {
	index := map[string]int{}
	for _, t := range tallies {
		shape := t.except("lanes").label(" ")
		if _, seen := index[shape]; !seen {
			index[shape], shapes = len(shapes), append(shapes, nil)
		}
		shapes[index[shape]] = append(shapes[index[shape]], t)
	}
	for _, shape := range shapes {
		slices.SortStableFunc(shape, func(a, b *tally) int { return cmp.Compare(b.number("lanes"), a.number("lanes")) })
	}
	return shapes
}

// admit returns the widest agreement of each shape that fits the budget.
func (l *lab) admit(ctx context.Context, s search, shapes [][]*tally) (candidates []*candidate, err error) {
	for _, shape := range shapes {
		// Lanes cost both messages and time, so a few runs bisect them.
		widest := sort.Search(len(shape), func(i int) bool {
			var c *candidate
			if err == nil {
				c, err = l.price(ctx, s, shape[i], fewRuns)
			}
			return c != nil && s.allows(c.messages.mean().value, c.seconds)
		})
		for i := widest; i < len(shape) && err == nil; i++ {
			var c *candidate
			if c, err = l.price(ctx, s, shape[i], budgetRuns); c != nil && s.allows(c.messages.mean().high, c.seconds) {
				candidates = append(candidates, c)
				break
			}
		}
		if err != nil {
			return candidates, err
		}
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("no agreement fits within %d messages and %s", s.messages, s.time)
	}
	return candidates, nil
}

func (s search) allows(messages, seconds float64) bool {
	return messages <= float64(s.messages) && seconds <= s.time.Seconds()
}

// price measures the messages and the time of t's agreement. It returns nil if a
// run takes four times the budget of messages: a tail that no user would want.
func (l *lab) price(ctx context.Context, s search, t *tally, runs int) (*candidate, error) {
	longest := min(4*float64(s.messages)*max(1, t.number("batch")), maxRuns)
	p, err := sweep{options: attack.Options{MaxRounds: int(longest)}}.newPoint(t.agreement, chosenVariant{}, chosenAttack{})
	if err != nil {
		return nil, err
	}
	alone := newTally(p, runs)
	if err := l.fill(ctx, []*tally{alone}, 0, nil); err != nil || alone.synced < runs {
		return nil, err
	}
	perMessage, err := timeMessages(ctx, t.agreement)
	if errors.Is(err, kx.ErrNoSync) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &candidate{t, alone.messages, perMessage * alone.messages.mean().value}, nil
}

// timeMessages returns the processor seconds of a message of the real agreement,
// for both sides.
func timeMessages(ctx context.Context, agreement kx.KeyAgreement) (float64, error) {
	const enough = 50 * time.Millisecond
	random, messages, start := rand.NewChaCha8([32]byte{}), 0, processorTime()
	for ctx.Err() == nil {
		r, err := kxtest.Agree(agreement, [32]byte{}, random)
		if err != nil {
			return 0, err
		}
		messages += r.Messages
		if spent := processorTime() - start; spent >= enough {
			return spent.Seconds() / float64(messages), nil
		}
	}
	return 0, context.Cause(ctx)
}

// race attacks the candidates in stages, and sorts them, the best first.
func (l *lab) race(ctx context.Context, candidates []*candidate) error {
	for left := candidates; ; {
		var tallies []*tally
		for _, c := range left {
			tallies = append(tallies, c.tally)
		}
		for i := range tallies {
			if err := l.fill(ctx, tallies, i, nil); err != nil {
				return err
			}
		}
		slices.SortStableFunc(left, func(a, b *candidate) int { return cmp.Compare(a.predicted(), b.predicted()) })
		if left = left[:(len(left)+thinning-1)/thinning]; len(left) == 1 {
			return nil
		}
		for _, c := range left {
			c.wanted = min(c.wanted, maxRuns/thinning) * thinning
		}
	}
}

// predicted is the chance that she wins every lane, were they independent. It
// tells candidates apart that she has never beaten. A lane's chance is by
// Laplace's rule, so that a few lost lanes do not make it 0.
func (c *candidate) predicted() float64 {
	return math.Pow(float64(c.lanesWon+1)/float64(c.lanesTried+2), max(1, c.number("lanes")))
}

func (c *candidate) report(t *tally) record {
	attacked, messages, predicted := attackReport(t), c.messages.mean(), when(t.runs > 0, c.predicted())
	return record{
		fields: append(attacked.fields,
			field{"messages_mean", messages.value}, field{"messages_stderr", messages.stderr()},
			field{"seconds", c.seconds}, field{"predicted", predicted}),
		cells: []field{
			{"messages", messages.meanCell()}, {"ms", math.Round(c.seconds*1e4) / 10}, {"successes", t.successes},
			{"lanes won", fmt.Sprintf("%d of %d", t.lanesWon, t.lanesTried)}, {"predicted", roughCell(predicted)},
		},
	}
}
