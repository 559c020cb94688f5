package main

import (
	"log/slog"
	"os"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
)

// terseHandler is for commands that somebody watches, and leaves out the time.
func terseHandler(level slog.Level) slog.Handler {
	return slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	})
}

func plainLog() *slog.Logger { return slog.New(terseHandler(slog.LevelInfo)) }

// limited returns a log that cannot be flooded, and what to call before exit.
func limited(h slog.Handler) (log *slog.Logger, flush func()) {
	limiter := report.NewLimiter(h)
	return slog.New(limiter), limiter.Flush
}

func (o *options) logLevel() slog.Level {
	if o.verbose {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}
