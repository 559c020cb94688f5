package tunnel

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/join"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/metrics"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/conn"
)

// Why a connection fails, other than in its handshake.
const (
	unreachable report.Reason = "unreachable" // the server or hub
	noBackend   report.Reason = "backend"
	noAgent     report.Reason = "no_agent"
	overLimit   report.Reason = "limit"
	reset       report.Reason = "reset" // by a program at either end, or by the other nkx
	silent      report.Reason = "silent"
	altered     report.Reason = "altered"
	revoked     report.Reason = "revoked"
	stopped     report.Reason = "stopped"
)

var reasons = []report.Reason{
	report.Accept, report.Abandoned, report.Timeout, report.Authentication, report.Handshake,
	unreachable, noBackend, noAgent, overLimit, reset, silent, altered, revoked, stopped,
}

func (t *tunnel) count(reason report.Reason) { t.metrics.Failures(string(reason)).Inc() }

// A connection is a plain connection that has its channel.
type connection struct {
	join.Join
	peer  net.Addr
	since time.Time
}

// join carries the data in the background, and frees the place afterwards.
func (t *tunnel) join(local join.Local, channel *conn.Conn, prelude join.Prelude, peer net.Addr) {
	state := channel.State()
	report.Connected(t.log, peer, state)
	label := state.KeyName
	if label == "" {
		label = state.KeyID.String()
	}
	key := t.metrics.Key(label)
	key.Connections.Inc()
	key.Open.Inc()

	c := &connection{peer: peer, since: time.Now()}
	c.Channel, c.Local, c.Prelude = channel, local, prelude
	c.SentCounter, c.ReceivedCounter = key.Sent, key.Received
	c.Done = func(err error) {
		t.mu.Lock()
		delete(t.connections, c)
		t.mu.Unlock()
		t.open.Add(-1)
		key.Open.Dec()
		t.record(c, err)
		t.tasks.Done()
	}
	t.tasks.Add(1)
	t.mu.Lock()
	t.connections[c] = struct{}{}
	t.mu.Unlock()
	if t.alive.Err() != nil { // cut has not seen c
		c.Abort(errStopped)
		return
	}
	c.Start()
}

// record logs the end of a connection. Programs reset their connections every
// day, as ssh does at each logout, so that is no cause for a warning.
func (t *tunnel) record(c *connection, err error) {
	level, message := t.fleet.ConnectionLevel, "connection closed"
	var failure slog.Attr
	if err != nil {
		reason := endReason(err)
		t.count(reason)
		if message, failure = report.ConnectionReset, slog.String("error", err.Error()); reason != reset {
			level, failure = slog.LevelWarn, report.Error(err)
		}
	}
	if t.log.Enabled(context.Background(), level) {
		state := c.Channel.State()
		t.log.LogAttrs(context.Background(), level, message, report.Peer(c.peer), report.Key(state.KeyName, state.KeyID),
			slog.Int64("sent", c.Sent()), slog.Int64("received", c.Received()),
			slog.String("duration", time.Since(c.since).Round(time.Millisecond).String()), failure)
	}
}

func endReason(err error) report.Reason {
	switch {
	case errors.Is(err, errStopped):
		return stopped
	case errors.Is(err, conn.ErrRevoked):
		return revoked
	case errors.Is(err, conn.ErrRecord):
		return altered
	case errors.Is(err, conn.ErrSilent), errors.Is(err, syscall.ETIMEDOUT):
		return silent
	}
	return reset
}

func (t *tunnel) list() []*connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.connections))
}

func (t *tunnel) describe(c *connection) metrics.Connection {
	state := c.Channel.State()
	return metrics.Connection{
		Tunnel: t.spec.Name, Kind: string(t.spec.Kind), Peer: report.Peer(c.peer).Value.String(),
		Key: state.KeyName, KeyID: state.KeyID.String(), Since: c.since, Sent: c.Sent(), Received: c.Received(),
	}
}
