package report

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Each message may appear burst times in a period.
const (
	burst  = 5
	period = 10 * time.Second
)

// A Limiter is a log handler that holds back repeated warnings, which strangers
// can cause at will, and later says how many it held back. Messages must be
// constants. Other levels pass freely.
type Limiter struct {
	slog.Handler
	*tally // shared with derived handlers
}

type tally struct {
	out slog.Handler

	mu     sync.Mutex
	counts map[string]int // by message, in this period; guarded by mu
}

// NewLimiter returns a limiter in front of h.
func NewLimiter(h slog.Handler) Limiter {
	return Limiter{h, &tally{out: h, counts: map[string]int{}}}
}

func (l Limiter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelWarn && !l.admit(r.Message) {
		return nil
	}
	return l.Handler.Handle(ctx, r)
}

func (l Limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	return Limiter{l.Handler.WithAttrs(attrs), l.tally}
}

func (l Limiter) WithGroup(name string) slog.Handler {
	return Limiter{l.Handler.WithGroup(name), l.tally}
}

func (t *tally) admit(message string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) == 0 {
		time.AfterFunc(period, t.Flush)
	}
	t.counts[message]++
	return t.counts[message] <= burst
}

// Flush ends the period, and logs how much was held back. Call it before exit.
func (t *tally) Flush() {
	t.mu.Lock()
	counts := t.counts
	t.counts = map[string]int{}
	t.mu.Unlock()
	for message, n := range counts {
		if n > burst {
			slog.New(t.out).Warn("suppressed repeats", "of", message, "count", n-burst)
		}
	}
}
