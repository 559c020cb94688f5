package conn

import (
	"errors"
	"net"
	"syscall"

	"github.com/neuralkx/neuralkx/handshake"
	"github.com/neuralkx/neuralkx/kdf"
)

// A failed handshake matches one of these with [errors.Is], or else the error
// of its context. Package [handshake] says more about each.
var (
	ErrConfig         = handshake.ErrConfig         // the Config cannot serve its role
	ErrProtocol       = handshake.ErrProtocol       // the peer speaks something else
	ErrVersion        = handshake.ErrVersion        // or another version
	ErrAuthentication = handshake.ErrAuthentication // a wrong or unknown key, or altered bytes
	ErrUnknownKey     = handshake.ErrUnknownKey     // for GetKey, and in a server's ErrAuthentication
	ErrServerName     = handshake.ErrServerName     // the server names differ
	ErrHybrid         = handshake.ErrHybrid         // the server needs a stronger mode
	ErrNoCipher       = handshake.ErrNoCipher       // none in common
	ErrNoAgreement    = handshake.ErrNoAgreement    // none in common
	ErrKeyShare       = handshake.ErrKeyShare       // an invalid X25519 or ML-KEM share
	ErrAgreement      = handshake.ErrAgreement      // the agreement failed
	ErrInterrupted    = handshake.ErrInterrupted    // the transport ended or failed
	ErrTimeout        = handshake.ErrTimeout        // HandshakeTimeout passed
)

var (
	// ErrEvicted tells Config.OnHandshakeError that a listener dropped an
	// unauthenticated client to make room.
	ErrEvicted = errors.New("neuralkx: dropped to make room for newer clients")
	// ErrRecord reports a record that was altered, is out of order or breaks
	// the protocol. It ends the connection in both directions.
	ErrRecord = errors.New("neuralkx: invalid record")
	// ErrWriteClosed reports a Write after CloseWrite.
	ErrWriteClosed = errors.New("neuralkx: write after CloseWrite")
	// ErrExportLength reports a length that ExportKeyingMaterial cannot give.
	ErrExportLength = kdf.ErrExportLength
)

// isDeadline reports whether err is a passed deadline, after which a transport
// still works. A peer that TCP has given up on also counts as a net.Error
// timeout, but is gone.
func isDeadline(err error) bool {
	e, ok := errors.AsType[net.Error](err)
	return ok && e.Timeout() && !errors.Is(err, syscall.ETIMEDOUT)
}
