package handshake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/neuralkx/neuralkx/internal/record"
)

// Run drives a new machine over raw, until ctx is done or the handshake timeout
// passes. It returns the bytes that arrived after the handshake, which begin
// the peer's records. On failure it closes raw.
//
// It sets no deadline, so a transport need not have any, and those that the
// caller has set stay.
func (m *Machine) Run(ctx context.Context, raw net.Conn) (result *Result, rest []byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(m.cfg.HandshakeTimeout, DefaultTimeout), ErrTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { raw.Close() })

	if err = ctx.Err(); err == nil {
		rest, err = m.exchange(ctx, raw)
	}
	// Once stop has succeeded, nothing can undo a success.
	if !stop() || err != nil && ctx.Err() != nil {
		err = contextError(ctx)
	}
	if err != nil {
		raw.Close()
		return nil, nil, err
	}
	return m.result, rest, nil
}

func (m *Machine) exchange(ctx context.Context, raw net.Conn) (rest []byte, err error) {
	r := record.NewReader(raw, nil)
	for first := m.role == Client; m.result == nil; first = false {
		var frame []byte
		if !first {
			if frame, err = m.readFrame(r); err != nil {
				return nil, err
			}
		}
		flight, err := m.Next(ctx, frame)
		r.Discard(len(frame))
		if len(flight) != 0 {
			if _, failed := raw.Write(flight); failed != nil && err == nil {
				err = interrupted(failed)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return r.Buffered(), nil
}

func (m *Machine) readFrame(r *record.Reader) ([]byte, error) {
	if err := r.Fill(HeaderBytes); err != nil {
		return nil, interrupted(err)
	}
	size, err := m.FrameSize(r.Buffered())
	if err != nil {
		return nil, err
	}
	if err := r.Fill(size); err != nil {
		return nil, interrupted(err)
	}
	return r.Buffered()[:size], nil
}

func interrupted(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%w: %w", ErrInterrupted, err)
}

// contextError matches both ctx.Err and the cause.
func contextError(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fmt.Errorf("%w: %w", cause, ctx.Err())
}
