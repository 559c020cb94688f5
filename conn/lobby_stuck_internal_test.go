package conn

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/kdf"
)

// seat gives l a visitor of a key that has been awaited since the given time.
func seat(l *lobby, key int, since time.Time) *visitor {
	v := &visitor{lobby: l}
	v.Context, v.cancel = context.WithCancelCause(context.Background())
	l.population[arriving]++
	var id authseed.KeyID
	var hello kdf.Hash
	binary.LittleEndian.PutUint32(id[:], uint32(key+1))
	binary.LittleEndian.PutUint64(hello[:], l.requests)
	l.request(v, id, hello)
	v.awaited, v.awaitedAt, v.since = true, since, since
	return v
}

func TestTheDeadAreCountedRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(300) {
			r := rand.New(rand.NewPCG(seed, 0))
			l := newLobby(1+r.IntN(24), 10*time.Second)
			var all []*visitor
			for range 400 {
				switch n := r.IntN(40); {
				case n < 18 || len(all) == 0:
					all = append(all, seat(l, r.IntN(4), time.Now()))
				case n < 19:
					l.finish(all[r.IntN(len(all))])
				case n < 23:
					if v := all[r.IntN(len(all))]; v.stage != gone {
						l.withdraw(v, gone)
					}
				case n < 24:
					l.displaceStalled()
				case n < 28:
					time.Sleep(time.Duration(r.IntN(2000)) * time.Millisecond)
				default:
					if v := l.stuck(time.Now(), share{16, 12}); v != nil {
						require.Contains(t, []stage{queued, placed}, v.stage)
						l.evict(v)
					}
				}
				sum := 0
				for _, g := range l.groups {
					sum += g.dead
				}
				require.Equal(t, sum, l.dead)
			}
			l.close()
		}
	})
}
