//go:build !linux

package plain

const queueIsKnown = false

// inspect learns nothing here: output counts as taken once it is written, and a
// reset shows at the next read or write.
func (s *Socket) inspect() (queued int) { return 0 }

// HasInput does not know here.
func (s *Socket) HasInput() bool { return false }

// Departed cannot tell a close from a half-close here.
func (s *Socket) Departed() bool { return false }

// A keeper has nothing to do: only on Linux does an unread byte turn the close
// of a Unix socket into an error.
type keeper struct{}

func newKeeper(bool) keeper     { return keeper{} }
func (*keeper) release(*Socket) {}
