package conn

import (
	"slices"
	"time"
)

// stuckTime is how long GetKey must have given no key at all, or a key's
// clients no answer at all, before they lose descriptors to unseen newcomers.
const stuckTime = 3 * time.Second

// stuck returns a visitor that has sent a hello and is getting nowhere, or nil.
// Unless such visitors give way, clients of other keys stay unseen behind them
// in the system's backlog. When all who wait for GetKey are stalled, the newest is
// chosen. The oldest is kept because its long wait is the evidence of the stall;
// without it, each batch from the backlog would take another stuckTime. It needs l.mu.
func (l *lobby) stuck(now time.Time, s share) *visitor {
	if l.lookups.len > s.all/4 && min(now.Sub(l.keyFound), now.Sub(l.lookups.first.since)) >= stuckTime {
		return l.lookups.last
	}
	if now.Before(l.nextSearch) {
		return nil
	}
	minPlaces, minDead := max(l.taken()/max(len(l.groups), 1), 2), min(l.places, s.withHello)/4
	groups := l.groupsWith(minPlaces)
	slices.SortFunc(groups, func(a, b *keyGroup) int { return b.places - a.places })
	for _, g := range groups {
		switch v := l.stalled(g, now, stuckTime); {
		case v == nil:
		case v.silence(now) < stuckTime:
			// v has used half its timeout while its key's other clients answer.
			return v
		case g.places > g.running.len:
			// Some of the key's clients wait for Accept. Its queue stands still
			// because of the program, so only the silent client is at fault.
			return v
		default:
			// Passing over a key that is on trial lets several trials run at once.
			if next := l.nextToGo(v, now, minDead); next != nil {
				return next
			}
		}
	}
	l.nextSearch = now.Add(patrolInterval / 2) // a search visits every key
	return nil
}

// nextToGo chooses whom to evict from a group in which nobody has answered for
// stuckTime, and whose oldest silent handshake is v. Handshakes that have been
// silent for that long go first. Once those come to half the group's places, and
// those of all groups to minDead, the group is on trial: its newer clients get
// maxSilence to answer, and nextToGo returns nil meanwhile. If none answers, the
// newest go without a wait of their own, and v is kept because only its silence
// marks the group as stalled. It needs l.mu.
func (l *lobby) nextToGo(v *visitor, now time.Time, minDead int) *visitor {
	g := v.group
	suspect := g.dead >= max(g.places/2, 1) && l.dead >= minDead
	if !suspect {
		g.trial = time.Time{}
	} else if g.trial.IsZero() && now.Sub(g.running.last.since) < maxSilence {
		g.trial = now // only now has it a client so new that it could still answer
	}
	stopped := !g.trial.IsZero() && now.Sub(g.trial) >= maxSilence
	switch next := v.next; {
	case stopped && g.waiting.len > 0:
		return g.waiting.last
	case next != nil && next.awaited && next.silence(now) >= stuckTime:
		v = next
	case stopped:
		return g.running.last
	case suspect:
		return nil
	}
	g.dead++
	l.dead++
	return v
}
