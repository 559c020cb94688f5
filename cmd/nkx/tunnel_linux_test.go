package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
)

func TestTunnelPassesAResetAfterTheSameSidesHalfClose(t *testing.T) {
	t.Parallel()
	newPair(t).eachWay(func(from, to stream) {
		require.NoError(t, from.CloseWrite())
		expectEnd(t, to, "")
		require.False(t, socket.Disconnected(to))
		reset(t, from)
		require.Eventually(t, func() bool { return socket.Disconnected(to) }, patience, 5*time.Millisecond)
	})
}

// The socket of a backend that has replied and closed answers a later
// keep-alive with a reset, perhaps long before a slow client has it all.
func TestResetAfterACompleteReplyLosesNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	l := p.connect()
	reply := noise(1 << 20) // more than an idle client takes, less than the tunnel does
	send(t, l.backend, reply)
	require.NoError(t, l.backend.CloseWrite())
	require.Eventually(t, func() bool { return socket.Delivered(l.backend) }, patience, 5*time.Millisecond)
	reset(t, l.backend)
	time.Sleep(1500 * time.Millisecond) // for a tunnel that would lose it to do so
	expectEnd(t, l.user, reply)
}
