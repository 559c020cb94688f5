package psk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/conn"
)

// The first retry after a failure comes at once. Later ones wait for a pause that
// doubles from MinInterval up to maxPause, or up to End.Every if that is less.
const (
	// MinInterval is the least that End.Every may be.
	MinInterval = 100 * time.Millisecond
	maxPause    = 5 * time.Second
)

// A run of failures logs its first few, and then one a minute.
const (
	loudFailures = 3
	quietTime    = time.Minute
)

// Dial runs exchanges over the channels that connect gives, until ctx ends. An
// exchange that has begun is finished first. If e.Every is 0, Dial runs just one,
// and returns its outcome.
func (e *End) Dial(ctx context.Context, connect func(context.Context) (*conn.Conn, error)) error {
	var failures int // in a row
	var lastWarning time.Time
	for {
		held, err := e.dialOnce(ctx, connect)
		if e.Every == 0 || errors.Is(err, ErrStdout) {
			return err
		}
		if err == nil || held >= maxPause {
			failures = 0
		}
		if err != nil {
			failures++
			level := slog.LevelDebug
			if ctx.Err() == nil && (failures <= loudFailures || time.Since(lastWarning) >= quietTime) {
				level, lastWarning = slog.LevelWarn, time.Now()
			}
			e.Log.Log(ctx, level, "trying again", report.Error(err), "failures", failures)
		}
		select {
		case <-ctx.Done():
		case <-time.After(e.pause(failures)):
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

func (e *End) pause(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	return min(MinInterval<<min(failures-2, 10), maxPause, e.Every)
}

// dialOnce runs an exchange, and waits until the next is due. It returns how long
// both ends were known to hold the key.
func (e *End) dialOnce(ctx context.Context, connect func(context.Context) (*conn.Conn, error)) (held time.Duration, err error) {
	c, err := connect(ctx)
	if err != nil {
		return 0, err
	}
	defer part(c)
	if err := e.await(c, ready); err != nil {
		return 0, err
	}
	if err := e.install(c); err != nil {
		return 0, err
	}
	if err := e.await(c, installed); err != nil {
		return 0, err
	}
	e.logExchange(c)
	if e.Every == 0 {
		return 0, nil
	}

	start := time.Now()
	heard := make(chan error, 1)
	go func() { heard <- expect(c, again) }()
	select {
	case <-ctx.Done():
	case <-time.After(e.Every):
	case err := <-heard:
		if err != nil {
			// The listener may have restarted without its key, or have given
			// another dialer a newer one.
			return time.Since(start), fmt.Errorf("lost the listener: %w", err)
		}
	}
	return time.Since(start), nil
}
