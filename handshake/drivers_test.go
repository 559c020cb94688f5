package handshake

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
	"github.com/neuralkx/neuralkx/kx"
)

// drive runs both roles at once, and returns what they export.
func drive(agree func(Role) (*Result, error)) (secrets [2][]byte, errs [2]error) {
	done := make(chan struct{})
	for _, role := range []Role{Client, Server} {
		go func() {
			defer func() { done <- struct{}{} }()
			var result *Result
			if result, errs[role] = agree(role); errs[role] == nil {
				secrets[role], errs[role] = result.ExportKeyingMaterial("label", nil, 32)
			}
		}()
	}
	<-done
	<-done
	return secrets, errs
}

// A joined stream holds back each write until its next read, or a flush.
type joined struct {
	net.Conn
	held bytes.Buffer
}

func (j *joined) Write(p []byte) (int, error) { return j.held.Write(p) }

func (j *joined) Read(p []byte) (int, error) {
	j.held.WriteTo(j.Conn)
	return j.Conn.Read(p)
}

func TestAgreeReadsNothingPastTheHandshake(t *testing.T) {
	a, b := loopback.Pair(t)
	client := &joined{Conn: a}
	secrets, errs := drive(func(role Role) (*Result, error) {
		if role == Server {
			return Agree(t.Context(), b, role, new(config()))
		}
		result, err := Agree(t.Context(), client, role, new(config()))
		client.held.WriteString("another protocol")
		client.held.WriteTo(a)
		return result, errors.Join(err, a.Close())
	})
	require.Equal(t, [2]error{}, errs)
	assert.Equal(t, secrets[Client], secrets[Server])
	rest, err := io.ReadAll(b)
	assert.NoError(t, err)
	assert.Equal(t, "another protocol", string(rest))
}

func TestAgreeClosesOnFailure(t *testing.T) {
	var ends [2]net.Conn
	ends[Client], ends[Server] = loopback.Pair(t)
	_, errs := drive(func(role Role) (*Result, error) {
		return Agree(t.Context(), ends[role], role, &Config{Keys: []authseed.Key{authseed.Generate()}})
	})
	for role, c := range ends {
		assert.ErrorIs(t, errs[role], ErrAuthentication)
		assert.ErrorIs(t, c.Close(), net.ErrClosed)
	}
	_, err := Agree(t.Context(), nil, Client, new(config()))
	assert.ErrorIs(t, err, ErrConfig)
}

// A mailbox is one end of a transport of messages. Its edit gives what to deliver
// in place of the last message sent.
type mailbox struct {
	in, out chan []byte
	sent    [][]byte
	edit    func(sent [][]byte) [][]byte
}

func (m *mailbox) Send(_ context.Context, flight []byte) error {
	m.sent = append(m.sent, bytes.Clone(flight))
	for _, message := range m.edit(m.sent) {
		m.out <- message
	}
	return nil
}

func (m *mailbox) Receive(ctx context.Context) ([]byte, error) {
	select {
	case message := <-m.in:
		return message, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func overMessages(t *testing.T, cfg [2]Config, edit func(sent [][]byte) [][]byte) (secrets [2][]byte, errs [2]error) {
	queues := [2]chan []byte{make(chan []byte, 1000), make(chan []byte, 1000)}
	return drive(func(role Role) (*Result, error) {
		return AgreeMessages(t.Context(), &mailbox{in: queues[role], out: queues[1-role], edit: edit}, role, &cfg[role])
	})
}

func TestAgreeMessagesSurvivesDuplicates(t *testing.T) {
	for _, cfg := range []Config{config(), config(kx.DefaultVVTPM()), config(kx.None())} {
		secrets, errs := overMessages(t, both(cfg).cfg, func(sent [][]byte) [][]byte {
			last, any := sent[len(sent)-1], sent[rand.New(rand.NewPCG(1, uint64(len(sent)))).IntN(len(sent))]
			return [][]byte{any, last, last, sent[0]}
		})
		require.Equal(t, [2]error{}, errs)
		assert.Equal(t, secrets[Client], secrets[Server])
	}
}

func TestAgreeMessagesFailsClearly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			edit func(last []byte) [][]byte
			want error
		}{
			"lost":     {func([]byte) [][]byte { return nil }, ErrTimeout},
			"empty":    {func([]byte) [][]byte { return [][]byte{{}} }, ErrProtocol},
			"short":    {func(last []byte) [][]byte { return [][]byte{last[:len(last)-1]} }, ErrProtocol},
			"too long": {func(last []byte) [][]byte { return [][]byte{append(last, 0)} }, ErrProtocol},
		} {
			_, errs := overMessages(t, both(config()).cfg, func(sent [][]byte) [][]byte { return c.edit(sent[len(sent)-1]) })
			assert.ErrorIs(t, errs[Server], c.want, name)
		}

		cfg := both(config()).cfg
		cfg[Client].ServerName = "other"
		_, errs := overMessages(t, cfg, func(sent [][]byte) [][]byte { return sent[len(sent)-1:] })
		assert.ErrorIs(t, errs[Client], ErrServerName)
	})
}
