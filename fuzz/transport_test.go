package fuzz

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/handshake"
	"github.com/neuralkx/neuralkx/internal/record"
	"github.com/neuralkx/neuralkx/spec/refpeer/harness"
)

var errReset = errors.New("the transport was reset")

// A transport is a net.Conn whose behaviour a target plugs in.
type transport struct {
	io.Reader
	io.Writer
	onWriteDeadline func(time.Time) // may be nil, as may the next
	onClose         func()
	closed          atomic.Bool
}

func (t *transport) Close() error {
	if t.closed.Store(true); t.onClose != nil {
		t.onClose()
	}
	return nil
}

func (t *transport) SetWriteDeadline(at time.Time) error {
	if t.onWriteDeadline != nil {
		t.onWriteDeadline(at)
	}
	return nil
}

func (t *transport) LocalAddr() net.Addr             { return &net.TCPAddr{} }
func (t *transport) RemoteAddr() net.Addr            { return &net.TCPAddr{} }
func (t *transport) SetDeadline(at time.Time) error  { return t.SetWriteDeadline(at) }
func (t *transport) SetReadDeadline(time.Time) error { return nil }

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// establish returns a server's connection after the cheapest of handshakes, and
// its transport. Once the client has its keys, it calls established, which
// returns the bytes to arrive together with its Finished.
func establish(t *testing.T, cipher byte, established func(send, receive *record.Key) []byte) (*conn.Conn, *transport) {
	cryptotest.SetGlobalRandom(t, 0)
	cfg := newConfig(testKey(0), conn.InsecureNeuralOnly, constant(1))
	cfg.Ciphers = []conn.Cipher{pick(cfg.Ciphers, cipher)}
	client := must(harness.NewTransport(handshake.Client, cfg, seededEnv()))
	raw := &transport{Reader: client, Writer: writerFunc(func(flight []byte) (int, error) {
		n, err := client.Write(flight)
		if r := client.Machine.Result(); r != nil {
			send, receive := record.NewKey(cfg.Ciphers[0], r.Send), record.NewKey(cfg.Ciphers[0], r.Receive)
			client.Unread.Write(established(&send, &receive))
		}
		return n, err
	})}
	c, err := conn.Upgrade(context.Background(), raw, conn.Server, cfg)
	require.NoError(t, err)
	require.Zero(t, client.Unread.Len(), "Upgrade left early bytes unread")
	raw.Reader, raw.Writer = new(bytes.Reader), io.Discard
	return c, raw
}

// plaintext is what the targets send; they stop at its end.
var plaintext = noise(1 << 20)

// requireBytes spares the report a megabyte of hex.
func requireBytes(t *testing.T, want, got []byte) {
	t.Helper()
	require.True(t, bytes.Equal(want, got), "got %d bytes that are not the %d wanted", len(got), len(want))
}
