package kx

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/internal/testkit/exchange"
)

// A countdown is a learner that meets any other after a number of rounds. It
// asks for a comparison from its second round on.
type countdown struct {
	id            byte
	rounds, meets int
}

func (c *countdown) batchBytes() int                 { return 2 }
func (c *countdown) appendOutputs(dst []byte) []byte { return append(dst, c.id, byte(c.rounds)) }

func (c *countdown) release() {}

func (c *countdown) learn([]byte) (bool, error) {
	c.rounds++
	return c.rounds >= 2, nil
}

func (c *countdown) appendState(dst []byte) []byte {
	if c.rounds >= c.meets {
		return append(dst, 0)
	}
	return append(dst, c.id)
}

func startCountdowns(t *testing.T, meets, limit int, seeds [2][32]byte) (sides [2]Exchange) {
	for i := range sides {
		var err error
		sides[i], err = newMutual(&countdown{id: byte(0xa + i), meets: meets}, Role(i), seeds[i], Limits{limit, mutualMessageBytes(2)})
		require.NoError(t, err)
	}
	return sides
}

func TestMutualMessages(t *testing.T) {
	messages, secrets, err := exchange.Play(startCountdowns(t, 3, 100, [2][32]byte{}), nil)
	require.NoError(t, err)
	require.Len(t, messages, 5)
	for i, want := range []struct {
		front []byte
		tag   int
	}{
		{[]byte{kindLearn, 0xa, 0}, 0},
		{[]byte{kindLearn, 0xb, 0, 0xb, 1}, 0},
		{[]byte{kindLearn, 0xa, 1, 0xa, 2}, tagBytes},
		{[]byte{kindLearn, 0xb, 2, 0xb, 3}, tagBytes},
		{[]byte{kindDone}, tagBytes},
	} {
		assert.Equal(t, want.front, messages[i][:len(messages[i])-want.tag], "message %d", i)
	}
	assert.Len(t, secrets[0], 32)
	assert.Equal(t, secrets[0], secrets[1])
	assert.NotContains(t, string(slices.Concat(messages...)), string(secrets[0][:8]))
}

func TestMutualLimit(t *testing.T) {
	for meets := 2; meets < 6; meets++ {
		for limit := 2; limit < 9; limit++ {
			messages, secrets, err := exchange.Play(startCountdowns(t, meets, limit, [2][32]byte{}), nil)
			assert.LessOrEqual(t, len(messages), limit)
			if meets+2 <= limit {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, ErrNoSync)
				assert.Zero(t, secrets)
			}
		}
	}
}

func TestMutualTagIsKeyedBySeed(t *testing.T) {
	_, secrets, err := exchange.Play(startCountdowns(t, 0, 20, [2][32]byte{{1}, {2}}), nil)
	assert.ErrorIs(t, err, ErrNoSync)
	assert.Zero(t, secrets)
}

// The states are equal throughout, and each tag is replaced with an earlier
// one: the receiver's own, or the sender's of an earlier round.
func TestMutualTagIsBoundToRoleAndRound(t *testing.T) {
	for back := 1; back <= 2; back++ {
		var tags [][]byte
		_, secrets, err := exchange.Play(startCountdowns(t, 0, 20, [2][32]byte{}), func(i int, message []byte) []byte {
			if i < 2 {
				return message
			}
			tag := message[len(message)-tagBytes:]
			tags = append(tags, bytes.Clone(tag))
			clear(tag)
			if len(tags) > back {
				copy(tag, tags[len(tags)-1-back])
			}
			return message
		})
		assert.ErrorIs(t, err, ErrNoSync)
		assert.Zero(t, secrets)
	}
	m := startCountdowns(t, 0, 20, [2][32]byte{})[0].(*mutual)
	assert.NotEqual(t, bytes.Clone(m.sum(useTag, Initiator)), m.sum(useTag, Responder))
}

func TestMutualMalformedMessages(t *testing.T) {
	honest, _, err := exchange.Play(startCountdowns(t, 3, 100, [2][32]byte{}), nil)
	require.NoError(t, err)
	for name, edit := range map[string]func([]byte) []byte{
		"empty":        func(b []byte) []byte { return nil },
		"kind alone":   func(b []byte) []byte { return b[:1] },
		"short":        func(b []byte) []byte { return b[:len(b)-1] },
		"long":         func(b []byte) []byte { return append(b, 0) },
		"unknown kind": func(b []byte) []byte { return append([]byte{2}, b[1:]...) },
		"done, zeros":  func(b []byte) []byte { return []byte{kindDone, tagBytes: 0} },
		"done, echo":   func(b []byte) []byte { return append([]byte{kindDone}, honest[3][5:]...) },
	} {
		for target := range honest {
			sides := startCountdowns(t, 3, 100, [2][32]byte{})
			messages, secrets, err := exchange.Play(sides, func(i int, message []byte) []byte {
				if i == target {
					return edit(message)
				}
				return message
			})
			receiver := (target + 1) % 2
			assert.ErrorIs(t, err, ErrMessage, "%s at %d", name, target)
			assert.Len(t, messages, target+1)
			assert.Nil(t, secrets[receiver])
			_, _, err = sides[receiver].Next(honest[target])
			assert.ErrorIs(t, err, ErrMessage, "an error is final")
		}
	}
}

func TestMutualOutOfTurn(t *testing.T) {
	_, _, err := startCountdowns(t, 3, 100, [2][32]byte{})[0].Next([]byte{kindLearn, 0, 0})
	assert.ErrorIs(t, err, ErrMessage)

	sides := startCountdowns(t, 3, 100, [2][32]byte{})
	messages, _, err := exchange.Play(sides, nil)
	require.NoError(t, err)
	for _, side := range sides {
		_, secret, err := side.Next(messages[len(messages)-1])
		assert.ErrorIs(t, err, ErrMessage)
		assert.Nil(t, secret)
	}

	_, err = newMutual(&countdown{}, 2, [32]byte{}, Limits{})
	assert.ErrorIs(t, err, ErrParameter)
}
