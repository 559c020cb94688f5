// Package psk gives two machines the same fresh key for another program, such as
// WireGuard, once or again and again.
//
// Each key is exported from a channel of its own, and is never sent. The channel
// carries only single bytes, by which the ends tell each other how far they are:
//
//	listener: ready              no other exchange is under way
//	dialer:   installed, failed
//	listener: installed, failed
//	listener: again              later, if its interval is the first to end
//
// The dialer installs first, so that a connection which it has given up on never
// changes the listener's key. After an exchange the channel stays open until the
// next, so that the dialer notices a restart or an outage.
package psk

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/conn"
)

const (
	keySize         = 32
	fingerprintSize = 4

	// binding makes a handshake with a pipe or a tunnel fail, even under the same key.
	binding          = "nkx psk 1"
	keyLabel         = "nkx psk key"
	fingerprintLabel = "nkx psk fingerprint"

	// partingTime is how long an end waits for the peer to read its last message.
	partingTime = 2 * time.Second
)

type message byte

const (
	ready     message = 'R'
	installed message = 'I'
	failed    message = 'F'
	again     message = 'A'
)

var (
	// ErrPeerFailed reports that the other end could not install a key.
	ErrPeerFailed = errors.New("the other end could not install the key; read its log")

	errUnexpected = errors.New("the other end sent an unexpected message; install the same release of nkx at both ends")
)

// Configure sets up cfg for exchanges.
func Configure(cfg *conn.Config) {
	cfg.Binding = []byte(binding)
	cfg.DisableResumption = true // nothing of one exchange goes into the next
}

// An End is the dialer or the listener of exchanges.
type End struct {
	// Install hands a key to its user. The calls never overlap. After an error the
	// user may have either key, and an error that matches [ErrStdout] is final.
	Install func(key []byte) error

	Every   time.Duration // the age of a key that starts the next exchange; 0 for just one
	Timeout time.Duration // that Install may take at either end
	Log     *slog.Logger
}

// install gives the channel's key to its user, and tells the peer the outcome.
func (e *End) install(c *conn.Conn) error {
	key, err := c.ExportKeyingMaterial(keyLabel, nil, keySize)
	if err == nil {
		err = e.Install(key)
		clear(key)
	}
	if err != nil {
		e.send(c, failed) // if this is lost, the peer sees the channel end instead
		return err
	}
	return e.send(c, installed)
}

func (e *End) send(c *conn.Conn, m message) error {
	c.SetWriteDeadline(time.Now().Add(e.Timeout))
	_, err := c.Write([]byte{byte(m)})
	return unfinished(err)
}

// await waits for one step of the peer, which may be running its own Install.
func (e *End) await(c *conn.Conn, want message) error {
	c.SetReadDeadline(time.Now().Add(2 * e.Timeout))
	defer c.SetReadDeadline(time.Time{})
	return unfinished(expect(c, want))
}

func expect(c *conn.Conn, want message) error {
	var b [1]byte
	if _, err := io.ReadFull(c, b[:]); err != nil {
		return err
	}
	switch message(b[0]) {
	case want:
		return nil
	case failed:
		return ErrPeerFailed
	}
	return errUnexpected
}

func unfinished(err error) error {
	if err != nil {
		return fmt.Errorf("the exchange did not finish: %w", err)
	}
	return nil
}

// part closes c, and gives the peer a moment to read our last message first.
func part(c *conn.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), partingTime)
	defer cancel()
	c.Shutdown(ctx) // a peer that misses the message counts the exchange as failed
	c.Abort()
}

// logExchange records a key that both ends have. The fingerprint is for comparing
// their logs, and is derived apart from the key.
func (e *End) logExchange(c *conn.Conn) {
	level := slog.LevelInfo
	if e.Every == 0 {
		level = slog.LevelDebug
	}
	fingerprint, _ := c.ExportKeyingMaterial(fingerprintLabel, nil, fingerprintSize) // fails only where the key's export did
	state := c.State()
	e.Log.Log(context.Background(), level, "new key", "fingerprint", hex.EncodeToString(fingerprint),
		report.Peer(c.RemoteAddr()), "key_id", state.KeyID, "key_name", state.KeyName)
}
