package report

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	// Each message may appear burst times in a period, and beyond that once for
	// each of up to maxSubjects keys or tunnels. Strangers can invent key IDs.
	burst       = 5
	period      = 10 * time.Second
	maxSubjects = 64
)

// ConnectionReset is the message for a connection that has failed. It is never
// held back, since only a holder of a key can cause it.
const ConnectionReset = "connection reset"

// A Limiter is a log handler that holds back repeated warnings, which strangers
// can cause at will, and later says how many it held back. Messages must be
// constants. Other levels pass freely.
type Limiter struct {
	slog.Handler
	subject subject // from WithAttrs
	*tally          // shared with derived handlers
}

// A subject is what a warning is about.
type subject struct{ tunnel, keyID string }

func (s *subject) note(a slog.Attr) {
	switch a.Key {
	case "tunnel":
		s.tunnel = a.Value.String()
	case "key_id":
		s.keyID = a.Value.String()
	case "":
		if a.Value.Kind() == slog.KindGroup {
			for _, member := range a.Value.Group() {
				s.note(member)
			}
		}
	}
}

type tally struct {
	out slog.Handler

	mu     sync.Mutex
	counts map[string]*count // by message, in this period; guarded by mu
}

type count struct {
	shown, held int
	subjects    map[subject]bool // of those shown
}

// NewLimiter returns a limiter in front of h.
func NewLimiter(h slog.Handler) Limiter {
	return Limiter{Handler: h, tally: &tally{out: h, counts: map[string]*count{}}}
}

func (l Limiter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelWarn && r.Message != ConnectionReset {
		for a := range r.Attrs {
			l.subject.note(a)
		}
		if !l.admit(r.Message, l.subject) {
			return nil
		}
	}
	return l.Handler.Handle(ctx, r)
}

func (l Limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		l.subject.note(a)
	}
	l.Handler = l.Handler.WithAttrs(attrs)
	return l
}

func (l Limiter) WithGroup(name string) slog.Handler {
	l.Handler = l.Handler.WithGroup(name)
	return l
}

func (t *tally) admit(message string, s subject) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) == 0 {
		time.AfterFunc(period, t.Flush)
	}
	c := t.counts[message]
	if c == nil {
		c = &count{subjects: map[subject]bool{}}
		t.counts[message] = c
	}
	if c.shown >= burst && (c.subjects[s] || len(c.subjects) >= maxSubjects) {
		c.held++
		return false
	}
	c.shown++
	c.subjects[s] = true
	return true
}

// Flush ends the period, and logs how much was held back. Call it before exit.
func (t *tally) Flush() {
	t.mu.Lock()
	counts := t.counts
	t.counts = map[string]*count{}
	t.mu.Unlock()
	for message, c := range counts {
		if c.held > 0 {
			slog.New(t.out).Warn("suppressed repeats", "of", message, "count", c.held)
		}
	}
}
