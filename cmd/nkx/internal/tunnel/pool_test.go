package tunnel

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/metrics"
	"github.com/neuralkx/neuralkx/conn"
)

func idleTunnel() *tunnel {
	f := &Fleet{Log: slog.New(slog.DiscardHandler), Metrics: metrics.New(func() int { return 0 })}
	return newTunnel(f, Spec{Kind: Server, MaxConnections: 2})
}

func channels(t *testing.T) (caller, callee *conn.Conn) {
	cfg := &conn.Config{Keys: []authseed.Key{authseed.Generate()}}
	a, b := net.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() { callee, _ = conn.Upgrade(t.Context(), b, conn.Server, cfg) })
	caller, err := conn.Upgrade(t.Context(), a, conn.Client, cfg)
	wg.Wait()
	require.NoError(t, err)
	t.Cleanup(func() { caller.Abort(); callee.Abort() })
	return caller, callee
}

func (t *tunnel) startStandBy(term context.Context, c *conn.Conn) <-chan *call {
	result := make(chan *call, 1)
	go func() { result <- t.standBy(term, c) }()
	return result
}

func TestRetiredStandbyLeavesThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := idleTunnel()
		caller, callee := channels(t)
		s, called := end.pool.add(caller), end.startStandBy(end.serving, callee)
		time.Sleep(time.Hour)
		require.Equal(t, 1, end.pool.size())
		end.stop()
		assert.Equal(t, lost, <-s.gone)
		assert.Nil(t, <-called)
		assert.Zero(t, end.pool.size())
	})
}

func TestCallThatCrossesTheRetirementIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := idleTunnel()
		caller, callee := channels(t)
		called := end.startStandBy(end.serving, callee)
		end.stop()
		_, err := io.ReadFull(caller, make([]byte, 1))
		require.NoError(t, err)
		caller.Write([]byte{0})
		require.Equal(t, &call{}, <-called, "served, with no second answer")

		// No deadline is left behind.
		time.Sleep(2 * crossingTime)
		go io.Copy(callee, callee)
		go io.WriteString(caller, "data")
		got := make([]byte, 4)
		_, err = io.ReadFull(caller, got)
		require.NoError(t, err)
		assert.Equal(t, "data", string(got))
	})
}

func TestStandbysBeyondTheLimitAreTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := idleTunnel()
		for range 5 {
			caller, callee := channels(t)
			end.pool.add(caller)
			end.startStandBy(end.serving, callee)
			synctest.Wait()
		}
		assert.Equal(t, end.spec.MaxConnections, end.pool.size())
	})
}

func TestCallTellsOfTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end, served := idleTunnel(), make(chan bool, 10)
		for range cap(served) {
			go func() {
				c, _ := end.pool.await(false, time.Minute)
				served <- c != nil
			}()
		}
		synctest.Wait()
		caller, callee := channels(t)
		end.pool.add(caller)
		assert.Equal(t, 9, end.standBy(end.serving, callee).backlog)
		assert.True(t, <-served)
		for range 9 {
			assert.False(t, <-served)
		}
	})
}

func TestFailedStandbysAreReplacedWithBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end, attempts := idleTunnel(), 0
		time.AfterFunc(time.Hour, end.stop)
		end.keep(func(context.Context) outcome {
			attempts++
			return lost
		})
		assert.GreaterOrEqual(t, attempts, int(time.Hour/maxClientPause))
		assert.LessOrEqual(t, attempts, int(2*time.Hour/maxClientPause)+11)
	})
}
