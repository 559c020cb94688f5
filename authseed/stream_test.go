package authseed

import (
	"bytes"
	"crypto/aes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStreamIsAESOfACounterHoweverItIsCut(t *testing.T) {
	seed := [32]byte{9}
	block, err := aes.NewCipher(seed[:])
	require.NoError(t, err)
	var want []byte
	for i := range uint64(1000) {
		b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, 7), i)
		block.Encrypt(b, b)
		want = append(want, b...)
	}

	s, got := NewStream(seed, 7), bytes.Repeat([]byte{0xff}, len(want))
	rest := got
	for _, n := range []int{0, 1, 15, 17, 128, 4097} {
		s.Fill(rest[:n])
		rest = rest[n:]
	}
	s.Fill(rest)
	assert.Equal(t, want, got)
}
