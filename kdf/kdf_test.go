package kdf

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExtractTakesTheSaltFirst(t *testing.T) {
	// RFC 5869, A.3: no salt, which is a salt of zeros.
	got := extract(Secret{}, bytes.Repeat([]byte{0x0b}, 22))
	prk, err := hex.DecodeString("19ef24a32c717b167f33a91d6f648bdf96596776afdb6377ac434c1c293ccb04")
	require.NoError(t, err)
	want := newStage(prk)
	assert.Equal(t, want.derive(labelSalt, nil), got.derive(labelSalt, nil))
}

func TestErasedStageLeavesNothingInThePool(t *testing.T) {
	var states [2]string
	for i := range states {
		s := extract(Secret{byte(i)}, []byte{byte(i)})
		s.derive(labelSalt, []byte{byte(i)})
		memory := s.scratch
		s.Erase()
		states[i] = fmt.Sprint(memory.input)
		for _, d := range memory.digests {
			states[i] += fmt.Sprint(d.savableHash, d.saved)
		}
	}
	assert.Equal(t, states[0], states[1])
}

func TestRenewalDependsOnEveryInput(t *testing.T) {
	seen := map[Secret]bool{}
	for i := range 4 {
		chain := Secret{byte(i & 1 &^ (i >> 1))}
		client, server := chain.Renew([]byte{byte(i >> 1 &^ i)}, Hash{byte(i & (i >> 1))})
		seen[client], seen[server], seen[chain] = true, true, true
	}
	assert.Len(t, seen, 12)
}

func TestExpandIsHKDF(t *testing.T) {
	secret := []byte{1, 2, 3}
	s := newStage(secret)
	for _, context := range []string{"", "context", strings.Repeat("long", 100)} {
		for _, n := range []int{0, 1, 32, 33, maxOutput - Size} {
			info := string(binary.BigEndian.AppendUint16(nil, uint16(Size+n))) + "\x09nkx1 salt" + context
			want, err := hkdf.Expand(sha256.New, secret, info, Size+n)
			require.NoError(t, err)
			a, b := make([]byte, Size), make([]byte, n)
			s.expand(labelSalt, []byte(context), a, b)
			assert.Equal(t, want, append(a, b...))
		}
	}
}

func TestEveryInputChangesEveryTrafficSecret(t *testing.T) {
	type inputs map[string][32]byte
	run := func(in inputs) Traffic {
		psk, mlkem, x25519, neural := in["key"], in["ML-KEM"], in["X25519"], in["neural"]
		return NewEarly(psk[:]).Handshake(append(mlkem[:], x25519[:]...), in["hellos"]).
			Master(neural[:], in["agreement"]).Traffic(in["whole"])
	}
	base := run(nil)
	seen := map[Secret]bool{base.Client: true, base.Server: true, base.Exporter: true}
	require.Len(t, seen, 3)
	for _, name := range []string{"key", "ML-KEM", "X25519", "neural", "hellos", "agreement", "whole"} {
		got := run(inputs{name: {31: 1}})
		for _, s := range []Secret{got.Client, got.Server, got.Exporter} {
			assert.False(t, seen[s], name)
			seen[s] = true
		}
	}
}

func TestUsesOfOneSecretDiffer(t *testing.T) {
	var h Hash
	e, m := &Early{newStage(h[:])}, &Master{newStage(h[:])}
	ratchet := Secret{}
	outs := [][Size]byte{
		e.TicketKey(), e.Binder(h), e.NameTag(h[:], ""), e.Refusal(h),
		m.Resumption(h), m.ServerFinished(h), m.ClientFinished(h), m.Traffic(h).Client, ratchet.Ratchet(),
	}
	seen := map[[Size]byte]bool{ratchet: true}
	for i, out := range outs {
		assert.False(t, seen[out], i)
		seen[out] = true
	}
}

func TestExport(t *testing.T) {
	s := Secret{1}
	export := func(label, context string, n int) []byte {
		out, err := s.Export(label, []byte(context), n)
		require.NoError(t, err)
		require.Len(t, out, n)
		return out
	}
	base := export("ab", "c", 32)
	assert.Equal(t, base, export("ab", "c", 32))
	assert.NotEqual(t, base, export("a", "bc", 32))
	assert.NotEqual(t, base, export("ab", "", 32))
	assert.NotEqual(t, base, export("ab", "c", 33)[:32])
	export(string(make([]byte, 1000)), "", maxOutput)
	export("", "", 0)
	for _, n := range []int{-1, maxOutput + 1} {
		_, err := s.Export("", nil, n)
		assert.ErrorIs(t, err, ErrExportLength)
	}
}

func TestTranscriptIsSHA256(t *testing.T) {
	tr := NewTranscript()
	tr.Add([]byte("ab"))
	first := tr.Sum()
	tr.Add([]byte("c"))
	assert.Equal(t, Hash(sha256.Sum256([]byte("abc"))), tr.Sum())
	assert.Equal(t, Hash(sha256.Sum256([]byte("ab"))), first)
}

func TestSecretsDoNotPrint(t *testing.T) {
	show := func(b byte) string {
		early := NewEarly([]byte{b})
		keys := early.Handshake(nil, Hash{})
		master := keys.Master(nil, Hash{})
		var out string
		for _, v := range []any{Secret{b}, early, *early, keys, *keys, master, *master, master.Traffic(Hash{})} {
			text, err := json.Marshal(v)
			require.NoError(t, err)
			out += fmt.Sprintf("%v %+v %#v %x %d %s", v, v, v, v, v, text)
		}
		return out
	}
	assert.Equal(t, show(1), show(2))
}
