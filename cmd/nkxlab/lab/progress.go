package lab

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const redrawEvery = 250 * time.Millisecond

// progress keeps a line up to date on a terminal, and is silent elsewhere.
type progress struct {
	terminal *os.File
	start    time.Time
	total    float64 // estimated seconds of work

	mu            sync.Mutex // guards the rest, and the terminal
	done          float64    // of total
	point, points int
	run, runs     int
	shown         int // columns
	timer         *time.Timer
}

func startProgress(stderr io.Writer, total float64) *progress {
	p := &progress{start: time.Now(), total: total}
	if f, ok := stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.terminal, p.timer = f, time.AfterFunc(redrawEvery, p.redraw)
	}
	return p
}

// advance counts work as done, and notes how many points and runs are.
func (p *progress) advance(work float64, point, points, run, runs int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.point, p.points, p.run, p.runs = p.done+work, point, points, run, runs
}

func (p *progress) line(elapsed time.Duration) string {
	if p.done == 0 {
		return fmt.Sprintf("0%%, %s so far", roughly(elapsed.Seconds()))
	}
	share := min(p.done/p.total, 0.99)
	return fmt.Sprintf("%.0f%%, about %s left; point %d of %d, %d of %d runs",
		100*share, roughly(elapsed.Seconds()*(1-share)/share), p.point+1, p.points, p.run, p.runs)
}

func (p *progress) redraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	line := fmt.Sprintf("%-*s", p.shown, p.line(time.Since(p.start)))
	// A line that wrapped could not be overwritten.
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 0 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(p.terminal, line, "\r")
	p.shown = len(line)
	p.timer.Reset(redrawEvery)
}

func (p *progress) erase() {
	if p.shown > 0 {
		fmt.Fprintf(p.terminal, "\r%*s\r", p.shown, "")
		p.shown = 0
	}
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.erase()
}

// clearing returns a writer for whole lines, which may share the terminal.
func (p *progress) clearing(w io.Writer) io.Writer { return clearingWriter{p, w} }

type clearingWriter struct {
	*progress
	w io.Writer
}

func (c clearingWriter) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	return c.w.Write(b)
}

func roughly(seconds float64) string {
	const minute, hour, day, year = 60, 3600, 86400, 365 * 86400
	switch {
	case seconds < 2*minute:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.0f hours", seconds/hour)
	case seconds < 2*year:
		return fmt.Sprintf("%.0f days", seconds/day)
	}
	return fmt.Sprintf("%.0f years", seconds/year)
}
