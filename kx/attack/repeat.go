package attack

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// maxTotalBytes bounds the memory of the runs in progress, on many cores.
const maxTotalBytes = 4 * maxBytes

// Repeat does runs 0 to n-1 on all cores, and yields their results one at a
// time, in that order, so that nothing depends on the number of cores.
//
// If it ends early, it has yielded just what a smaller n would have. Runs that
// overtook an unfinished one are dropped, for they would favour short runs.
func (e *Experiment) Repeat(ctx context.Context, seed uint64, n int, yield func(Result)) error {
	return e.Resume(ctx, seed, 0, n, yield)
}

// Resume is [Experiment.Repeat] without the runs before first.
func (e *Experiment) Resume(ctx context.Context, seed uint64, first, n int, yield func(Result)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		workers sync.WaitGroup
		started atomic.Int64

		mu      sync.Mutex // guards yield and the rest
		yielded = first
		waiting = map[int]Result{}
	)
	finish := func(run int, r Result) {
		mu.Lock()
		defer mu.Unlock()
		waiting[run] = r
		for r, ok := waiting[yielded]; ok; r, ok = waiting[yielded] {
			delete(waiting, yielded)
			yielded++
			yield(r)
		}
	}
	started.Store(int64(first))
	for range min(n-first, runtime.GOMAXPROCS(0), int(maxTotalBytes/e.cost.Bytes)) {
		workers.Go(func() {
			for run := started.Add(1) - 1; run < int64(n); run = started.Add(1) - 1 {
				r, err := e.Run(ctx, seed, int(run))
				if err != nil {
					cancel(err)
					return
				}
				finish(int(run), r)
			}
		})
	}
	workers.Wait()
	if yielded < n {
		return context.Cause(ctx)
	}
	return nil
}
