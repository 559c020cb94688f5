//go:build unix

package conn_test

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
)

// limitDescriptors lowers the whole process's limit, so t must not be parallel.
// A listener counts a pipe as a descriptor too.
func limitDescriptors(t *testing.T, n uint16) {
	var old syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old))
	lower := old
	setTo(&lower.Cur, n)
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &lower))
	t.Cleanup(func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)) })
}

func TestAPauseInAcceptingIsNotTakenForAStalledKey(t *testing.T) {
	limitDescriptors(t, 256)
	synctest.Test(t, func(t *testing.T) {
		cfg, client := briefConfig(key), briefConfig(key)
		cfg.MaxPending, client.HandshakeTimeout = 64, time.Minute
		s := &scene{T: t, door: newDoor()}
		s.listener, s.failures = listen(t, s.door, cfg)
		s.stall(hello(s, client))
		synctest.Wait()
		wait := s.burst(300, roundTrip, client)
		time.Sleep(4 * time.Second)
		go greetAll(s.listener)
		wait()
		s.requireFailures(1, conn.ErrEvicted)
	})
}

func TestAFewDeadClientsCostAnHonestBurstNobody(t *testing.T) {
	limitDescriptors(t, 128)
	for _, places := range []int{0, 16} {
		for _, dead := range []int{1, 5} {
			cfg, client := briefConfig(key), briefConfig(key)
			cfg.MaxPending, client.HandshakeTimeout = places, time.Minute
			inScene(t, cfg, func(s *scene) {
				for range dead {
					s.stall(hello(s, client))
				}
				time.Sleep(3500 * time.Millisecond)
				var waits []func()
				for range 200 {
					waits = append(waits, s.burst(1, roundTrip, client))
					time.Sleep(roundTrip / 100)
				}
				for _, wait := range waits {
					wait()
				}
			})
		}
	}
}

// As when an outage has cut off a burst, and its clients dial again.
func TestStalledHandshakesGiveWayBeforeTheirKeysNewcomers(t *testing.T) {
	limitDescriptors(t, 256)
	inScene(t, briefConfig(key), func(s *scene) {
		for range 129 {
			s.stall(hello(s, briefConfig(key)))
		}
		time.Sleep(4 * time.Second)
		var waits []func()
		for range 20 {
			waits = append(waits, s.burst(1, roundTrip, briefConfig(key)))
			time.Sleep(10 * time.Millisecond)
		}
		for _, wait := range waits {
			wait()
		}
	})
}
