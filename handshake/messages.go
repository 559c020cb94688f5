package handshake

import (
	"context"
	"crypto/sha256"
)

// A MessageTransport carries whole messages, as a WebSocket or a message queue
// does. It may deliver a message more than once, but must deliver each at least
// once. Both methods must return when their context ends.
type MessageTransport interface {
	// Send sends one message, which it must not keep.
	Send(ctx context.Context, flight []byte) error
	// Receive returns the peer's next message.
	Receive(ctx context.Context) ([]byte, error)
}

// AgreeMessages is [Agree] on a transport of whole messages. Each flight is one
// message, of up to 1.6 kB with the defaults.
//
// It ignores a message that it has had before, and takes none after the last
// flight, so late copies may be left for the caller. It never closes t.
func AgreeMessages(ctx context.Context, t MessageTransport, role Role, cfg *Config) (*Result, error) {
	if t == nil {
		return nil, badConfig("the transport is nil")
	}
	m, err := New(role, cfg, Env{})
	if err != nil {
		return nil, err
	}
	if err := m.supervise(ctx, func(ctx context.Context) error { return m.exchangeMessages(ctx, t) }); err != nil {
		return nil, err
	}
	return m.Result(), nil
}

func (m *Machine) exchangeMessages(ctx context.Context, t MessageTransport) (err error) {
	seen := map[[sha256.Size]byte]bool{}
	for m.Result() == nil {
		var message []byte
		if !m.speaksNext() {
			if err := ctx.Err(); err != nil { // copies may come without end
				return err
			}
			if message, err = t.Receive(ctx); err != nil {
				return streamError(err)
			}
			hash := sha256.Sum256(message)
			if seen[hash] {
				continue
			}
			seen[hash] = true
		}
		flight, err := m.nextFlight(ctx, message)
		if len(flight) != 0 {
			if failed := t.Send(ctx, flight); failed != nil && err == nil {
				err = streamError(failed)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextFlight is Next for all the frames of a flight.
func (m *Machine) nextFlight(ctx context.Context, frames []byte) (flight []byte, err error) {
	for {
		size := 0
		if !m.speaksNext() {
			if size, err = m.FrameSize(frames); err != nil {
				return nil, err
			}
			size = min(size, len(frames)) // Next refuses a frame that is cut short
		}
		flight, err = m.Next(ctx, frames[:size])
		if frames = frames[size:]; err != nil || len(frames) == 0 {
			return flight, err
		}
		if len(flight) != 0 || m.Result() != nil {
			return nil, malformed("message: bytes follow the flight")
		}
	}
}
