package record

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
	"github.com/neuralkx/neuralkx/kdf"
)

func TestRatchetNeverRepeatsAKeyAndNonce(t *testing.T) {
	for _, c := range []Cipher{AES256GCM, ChaCha20Poly1305} {
		sealer, opener := NewKey(c, kdf.Secret{1}), NewKey(c, kdf.Secret{1})
		seen := map[string]bool{}
		for i := range RecordsPerKey + 2 {
			frame := sealer.Seal(nil, Data, []byte("x"))
			seen[string(frame)] = true
			if got, ok := opener.Open(nil, frame); !ok || string(got) != "x" {
				t.Fatalf("%v: record %d does not open", c, i)
			}
		}
		assert.Equal(t, RecordsPerKey+2, len(seen))
		assert.EqualValues(t, 2, sealer.used, "the count starts again")
	}
}

func TestEveryBitOfARecordIsAuthenticated(t *testing.T) {
	for _, c := range []Cipher{AES256GCM, ChaCha20Poly1305} {
		frame := NewKey(c, kdf.Secret{}).Seal(nil, Data, []byte("abc"))
		for bit := range 8 * len(frame) {
			altered := bytes.Clone(frame)
			altered[bit/8] ^= 1 << (bit % 8)
			_, ok := NewKey(c, kdf.Secret{}).Open(nil, altered)
			require.False(t, ok, "%v, bit %d", c, bit)
		}
	}
}

// fickle reads a random amount, often nothing, and often times out as well.
type fickle struct {
	io.Reader
	rng *rand.Rand
}

func (f fickle) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p[:min(len(p), f.rng.IntN(1<<f.rng.IntN(18)))])
	if err == nil && f.rng.IntN(3) == 0 {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func TestReaderLosesNothingAndReturnsItsBuffer(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng, rest := rand.New(source), make([]byte, 8<<20)
	source.Read(rest)
	r := NewReader(fickle{bytes.NewReader(rest[700:]), rng}, rest[:700])
	for len(rest) > 0 {
		n := min(len(rest), 1+rng.IntN(1<<rng.IntN(20)))
		if err := r.Fill(n); err != nil {
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			continue
		}
		require.True(t, bytes.Equal(rest[:n], r.Buffered()[:n]))
		r.Discard(n)
		rest = rest[n:]
	}
	assert.Nil(t, r.borrowed)
}

type mute struct{}

func (mute) Read([]byte) (int, error) { return 0, nil }

func TestReaderDoesNotSpin(t *testing.T) {
	assert.ErrorIs(t, NewReader(mute{}, nil).Fill(1), io.ErrNoProgress)
}

func TestReaderOnASocket(t *testing.T) {
	for want, linger := range map[bool]int{true: -1, false: 0} {
		ours, theirs := loopback.Pair(t)
		r := NewReader(ours, nil)
		require.NoError(t, ours.SetReadDeadline(time.Now().Add(time.Millisecond)))
		require.ErrorIs(t, r.Fill(1), os.ErrDeadlineExceeded)
		assert.Nil(t, r.borrowed, "it waits without a large buffer")

		require.NoError(t, ours.SetReadDeadline(time.Time{}))
		message := make([]byte, 3000)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			message[2999]++
			theirs.Write(message)
			if err := r.Fill(3000); err != nil || !bytes.Equal(message, r.Buffered()) {
				t.Fatal("wrong bytes, or", err)
			}
			r.Discard(3000)
		}))

		require.NoError(t, errors.Join(theirs.(*net.TCPConn).SetLinger(linger), theirs.Close()))
		err := r.Fill(1)
		require.Error(t, err)
		assert.Equal(t, want, err == io.EOF, "a close is an EOF, and a reset is not")
	}
}

// A counted socket has every method of the one inside it.
type counted struct {
	*net.TCPConn
	reads int
}

func (c *counted) Read(p []byte) (int, error) {
	c.reads++
	return c.TCPConn.Read(p)
}

func TestReaderDoesNotBypassAWrapper(t *testing.T) {
	ours, theirs := loopback.Pair(t)
	theirs.Close()
	c := &counted{TCPConn: ours.(*net.TCPConn)}
	assert.Equal(t, io.EOF, NewReader(c, nil).Fill(1))
	assert.Equal(t, 1, c.reads)
}
