package kx_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/cloudflare/circl/kem/mlkem/mlkem768"
	"github.com/cloudflare/circl/kem/schemes"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx"
	"github.com/neuralkx/neuralkx/kx/kxtest"
)

func TestEveryCirclKEMParsesAndAgrees(t *testing.T) {
	for _, s := range schemes.All() {
		name := kx.FromKEM(s).Name()
		require.NoError(t, kx.CheckName(name))
		a, err := kx.Parse(strings.ToUpper(name))
		require.NoError(t, err)
		assert.Equal(t, name, a.Name())
		r, err := kxtest.Agree(a, [32]byte{}, rand.Reader)
		require.NoError(t, err, s.Name())
		assert.Equal(t, 2, r.Messages)
		assert.Len(t, r.Secret, s.SharedKeySize())
	}
}

func TestKEMConforms(t *testing.T) {
	for _, name := range []string{"ML-KEM-768", "X-Wing", "HPKE_KEM_X25519_HKDF_SHA256"} {
		t.Run(name, func(t *testing.T) { kxtest.Run(t, kx.FromKEM(schemes.ByName(name))) })
	}
}

func TestKEMErrorsAreFinal(t *testing.T) {
	assert.ErrorIs(t, kx.CheckName(kx.FromKEM(schemes.ByName("no such")).Name()), kx.ErrParameter)
	a := kx.FromKEM(mlkem768.Scheme())
	_, err := a.Start(kx.Role(2), [32]byte{}, rand.Reader)
	assert.ErrorIs(t, err, kx.ErrParameter)
	for _, role := range []kx.Role{kx.Initiator, kx.Responder} {
		e, err := a.Start(role, [32]byte{}, rand.Reader)
		require.NoError(t, err)
		for _, in := range [][]byte{{1}, nil} {
			_, _, err = e.Next(in)
			assert.ErrorIs(t, err, kx.ErrMessage)
		}
	}
}
