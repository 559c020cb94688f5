package report

import (
	"errors"
	"log/slog"
	"net"

	"github.com/neuralkx/neuralkx/conn"
)

// Connected records, at the debug level, what a handshake settled.
func Connected(log *slog.Logger, peer net.Addr, s conn.State) {
	log.Debug("connected", Peer(peer), "key_id", s.KeyID, "agreement", s.Agreement,
		"hybrid", s.Hybrid, "cipher", s.Cipher.String(), "resumed", s.Resumed, "flights", s.Flights)
}

// Peer names the other end of a connection.
func Peer(a net.Addr) slog.Attr { return slog.Any("peer", lazyAddr{a}) }

type lazyAddr struct{ net.Addr }

func (a lazyAddr) LogValue() slog.Value {
	if a.Addr == nil {
		return slog.StringValue("")
	}
	return slog.StringValue(a.String())
}

// AcceptFailed records a shortage that a listener is waiting out.
func AcceptFailed(log *slog.Logger, err error) { log.Warn("cannot accept", Error(err)) }

// HandshakeErrors returns a [conn.Config] OnHandshakeError. Each kind of
// failure has its own message, and so its own allowance in a [Limiter]: a port
// scan does not hide a wrong key.
func HandshakeErrors(log *slog.Logger) func(net.Addr, error) {
	return func(peer net.Addr, err error) {
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "accept" {
			AcceptFailed(log, err)
			return
		}
		message := "handshake failed"
		switch {
		case errors.Is(err, conn.ErrAuthentication):
			message = "authentication failed"
		case errors.Is(err, conn.ErrInterrupted), errors.Is(err, conn.ErrTimeout), errors.Is(err, conn.ErrEvicted):
			log.Warn("handshake abandoned", Peer(peer), "error", err.Error())
			return
		}
		log.Warn(message, Peer(peer), Error(err))
	}
}
