package handshake

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/kx"
)

// A Role is one end of a channel.
type Role int

const (
	Client Role = iota // sends the first hello
	Server
)

// A Cipher protects records.
type Cipher = record.Cipher

// The ciphers.
const (
	AES256GCM        = record.AES256GCM
	ChaCha20Poly1305 = record.ChaCha20Poly1305
)

const (
	// DefaultTimeout stands in for a zero [Config.HandshakeTimeout].
	DefaultTimeout = 10 * time.Second

	maxAgreements      = 16
	maxServerNameBytes = 255
)

// A Config sets up either end of a channel. Keys alone make a complete one. It
// has no hidden state and may serve both roles and any number of goroutines,
// but must not change while in use.
type Config struct {
	// Keys are the pre-shared keys. A client uses the first, a server accepts
	// any. A handshake proves that the peer holds the key and no more: any
	// holder, this process included, can be the server.
	Keys []authseed.Key

	// GetKey finds a key for a server that is not among Keys, or returns
	// ErrUnknownKey. Anyone can make a server call it, with any ID, from many
	// goroutines at once. It should return when ctx is done.
	GetKey func(ctx context.Context, id authseed.KeyID) (authseed.Key, error)

	// Agreements, at most 16, are in order of preference; the server's order
	// decides. The default is PPM, then VVTPM.
	Agreements []kx.KeyAgreement

	// Hybrid is the key share that a client sends, and the weakest that a
	// server accepts.
	Hybrid Hybrid

	// Ciphers are in order of preference; the server's order decides. The
	// default is AES256GCM, if the CPU has it, then ChaCha20Poly1305.
	Ciphers []Cipher

	// ServerName, of at most 255 bytes, must be the same at both ends. It tells
	// apart nodes that share a key, and is never sent.
	ServerName string

	// HandshakeTimeout bounds the whole handshake. The default is 10 seconds.
	HandshakeTimeout time.Duration

	// SessionCache, for a client, turns resumption on. See NewSessionCache.
	SessionCache SessionCache

	// TicketKeys let the servers of a fleet resume each other's sessions. The
	// default is one set of random, rotating keys for the process.
	TicketKeys *TicketKeys

	// MaxPending caps a listener's handshakes with clients that are not yet
	// authenticated. The default is 2,048.
	MaxPending int

	// OnHandshakeError, for a listener, is told of each client that failed,
	// from many goroutines at once. It is also told, with the listener's own
	// address, when accepting has to pause for want of descriptors or memory.
	// While 1,024 calls have not returned, further ones are left out.
	OnHandshakeError func(remote net.Addr, err error)
}

var (
	defaultAgreements = []kx.KeyAgreement{kx.DefaultPPM(), kx.DefaultVVTPM()}
	defaultCiphers    = record.DefaultCiphers()
)

// Check reports, with an error that matches [ErrConfig], why c cannot serve
// the role.
func (c *Config) Check(role Role) error {
	switch {
	case role != Client && role != Server:
		return badConfig("role %d is neither Client nor Server", role)
	case c == nil:
		return badConfig("it is nil")
	case role == Client && len(c.Keys) == 0:
		return badConfig("a client needs Keys")
	case len(c.Keys) == 0 && c.GetKey == nil:
		return badConfig("a server needs Keys or GetKey")
	case !c.Hybrid.valid():
		return badConfig("there is no %v", c.Hybrid)
	case len(c.ServerName) > maxServerNameBytes:
		return badConfig("ServerName is over %d bytes", maxServerNameBytes)
	case c.HandshakeTimeout < 0:
		return badConfig("HandshakeTimeout is negative")
	case c.MaxPending < 0:
		return badConfig("MaxPending is negative")
	case len(c.Agreements) > maxAgreements:
		return badConfig("there are over %d Agreements", maxAgreements)
	}
	for i := range c.Keys {
		if c.Keys[i].IsZero() {
			return badConfig("Keys[%d] is the zero Key", i)
		}
	}
	for i, cipher := range c.Ciphers {
		if !cipher.Valid() || slices.Contains(c.Ciphers[:i], cipher) {
			return badConfig("Ciphers[%d] is unknown or repeated", i)
		}
	}
	for i, a := range c.Agreements {
		if a == nil {
			return badConfig("Agreements[%d] is nil", i)
		}
		if err := kx.CheckName(a.Name()); err != nil {
			return badConfig("Agreements[%d]: %w", i, err)
		}
	}
	return nil
}

func badConfig(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrConfig, fmt.Errorf(format, args...))
}

func (c *Config) agreements() []kx.KeyAgreement {
	if len(c.Agreements) == 0 {
		return defaultAgreements
	}
	return c.Agreements
}

func (c *Config) agreementNames() []string {
	names := make([]string, len(c.agreements()))
	for i, a := range c.agreements() {
		names[i] = a.Name()
	}
	return names
}

func (c *Config) ciphers() []Cipher {
	if len(c.Ciphers) == 0 {
		return defaultCiphers
	}
	return c.Ciphers
}

// findKey is the server's search for the key that a hello names.
func (c *Config) findKey(ctx context.Context, id authseed.KeyID) (authseed.Key, error) {
	for i := range c.Keys {
		if c.Keys[i].ID() == id {
			return c.Keys[i], nil
		}
	}
	if c.GetKey == nil {
		return authseed.Key{}, ErrUnknownKey
	}
	key, err := c.GetKey(ctx, id)
	if err != nil {
		return authseed.Key{}, err
	}
	if key.IsZero() || key.ID() != id {
		return authseed.Key{}, fmt.Errorf("%w: GetKey returned %v", ErrUnknownKey, key)
	}
	return key, nil
}
