//go:build unix

package conn_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/neuralkx/neuralkx/authseed"
)

// A burst of other keys has pushed out most of a key's dead handshakes, which died
// together or over some time. The key has no newer client until its own burst, so
// none has had its second to answer.
func TestAKeyIsNotStoppedBeforeItHasANewerClient(t *testing.T) {
	limitDescriptors(t, 256)
	keys := []authseed.Key{key}
	for range 100 {
		keys = append(keys, authseed.Generate())
	}
	for _, spread := range []time.Duration{0, 700 * time.Millisecond} {
		for _, pause := range []time.Duration{500 * time.Millisecond, 1100 * time.Millisecond, 1500 * time.Millisecond, 4 * time.Second} {
			t.Run(fmt.Sprint(spread, ",", pause), func(t *testing.T) {
				inScene(t, briefConfig(keys...), func(s *scene) {
					for range 120 {
						s.stall(hello(s, briefConfig(key)))
						time.Sleep(spread / 120)
					}
					time.Sleep(3500*time.Millisecond - spread)
					var others, calls []func() (time.Duration, error)
					for _, k := range keys[1:] {
						others = append(others, s.callWithHello(briefConfig(k)))
						time.Sleep(roundTrip / 1000)
					}
					time.Sleep(pause)
					for range 300 {
						calls = append(calls, s.callWithHello(briefConfig(key)))
						time.Sleep(roundTrip / 1000)
					}
					assert.Zero(s, countFailed(others), "of the other keys' clients")
					assert.Zero(s, countFailed(calls), "of 300")
				})
			})
		}
	}
}
