package report

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
)

func TestLimiterHoldsBackNoConnectionsLine(t *testing.T) {
	var out bytes.Buffer
	log := slog.New(NewLimiter(slog.NewTextHandler(&out, nil)))
	for range 10 * burst {
		log.Warn(ConnectionReset)
	}
	assert.Equal(t, 10*burst, strings.Count(out.String(), "\n"))
}

func TestLimiterReportsEachKeyAndTunnelButNoFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		limiter := NewLimiter(slog.NewTextHandler(&out, nil))
		log := slog.New(limiter)
		fail := func(log *slog.Logger, key authseed.Key) { log.Warn("failed", Key("name", key.ID())) }
		noisy, other := authseed.Generate(), authseed.Generate()
		for range 100 {
			fail(log, noisy)
		}
		fail(log, other)
		fail(log.With("tunnel", "second"), noisy)
		assert.Equal(t, burst+1, strings.Count(out.String(), noisy.ID().String()))
		assert.Contains(t, out.String(), other.ID().String())

		for range 1000 {
			fail(log, authseed.Generate())
		}
		shown := strings.Count(out.String(), "\n")
		assert.Less(t, shown, burst+maxSubjects)
		limiter.Flush()
		assert.Contains(t, out.String(), fmt.Sprint("count=", 1102-shown))
		time.Sleep(period)
	})
}

func TestQueueDropsAndCountsWhatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		q := NewQueue(w)
		q.OnDrop(func(lines int) { fmt.Fprintln(q, "dropped", lines) })
		const lines = 10_000
		line := strings.Repeat("x", 999) + "\n"
		for range lines {
			io.WriteString(q, line)
		}
		began := time.Now()
		q.Flush()
		assert.Equal(t, flushTime, time.Since(began))
		dropped := q.Dropped()
		require.Positive(t, dropped)

		go func() {
			q.Flush()
			w.Close()
		}()
		kept, notes := 0, ""
		for in := bufio.NewScanner(r); in.Scan(); {
			if in.Text()+"\n" == line {
				kept++
			} else {
				notes += in.Text()
			}
		}
		assert.Equal(t, lines, kept+dropped)
		assert.Equal(t, fmt.Sprint("dropped ", dropped), notes)
	})
}

func TestHarmlessHidesGroupedKeys(t *testing.T) {
	key := authseed.Generate().Encode()
	for _, gap := range []string{" ", "-", "\u2013"} {
		var groups []string
		for rest := key; rest != ""; rest = rest[min(4, len(rest)):] {
			groups = append(groups, rest[:min(4, len(rest))])
		}
		assert.Equal(t, `"[hidden: looks like a key]" is bad`, Harmless(`"`+strings.Join(groups, gap)+`" is bad`))
	}
}
