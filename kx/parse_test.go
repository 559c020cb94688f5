package kx_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/kx"
)

func TestParseGivesCanonicalNames(t *testing.T) {
	for name, want := range map[string]string{
		"None":                      "none",
		" KEM: ml-kem-1024":         "kem:ML-KEM-1024",
		"ppm":                       "ppm:g=256,n=4",
		" PPM : N = 3 , ":           "ppm:g=256,n=3",
		"ppm:n=8,g=4096":            "ppm:g=4096,n=8",
		"vvtpm":                     "vvtpm:k=3,n=128,l=10,lanes=3,batch=512,rule=walk",
		"vvtpm:lanes=64":            "vvtpm:k=3,n=128,l=10,lanes=64,batch=512,rule=walk",
		"vvtpm:n=10000":             "vvtpm:k=3,n=10000,l=10,lanes=3,batch=512,rule=walk",
		"tpm:rule=AntiHebb,batch=1": "vvtpm:k=3,n=128,l=10,lanes=1,batch=1,rule=antihebb",
		"CVTPM:l=127,k=2,rule=hebb": "vvtpm:k=2,n=128,l=127,lanes=2,batch=512,rule=hebb",
		"cvtpm:lanes=2,n=0101,l=+3": "vvtpm:k=3,n=101,l=3,lanes=2,batch=512,rule=walk",
	} {
		for _, name := range []string{name, want} {
			a, err := kx.Parse(name)
			require.NoError(t, err, name)
			assert.Equal(t, want, a.Name())
		}
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for name, hint := range map[string]string{
		"":                        "use ppm",
		"rsa\x1b":                 `"rsa\x1b"`,
		"none:g=1":                "no parameters",
		"kem":                     "ML-KEM-768",
		"kem:rsa":                 "X-Wing",
		"ppm:l=3":                 "g, n",
		"ppm:256":                 "NAME=VALUE",
		"ppm:n":                   "whole number",
		"ppm:n=4.5":               "whole number",
		"ppm:n=99999999999":       "whole number",
		"ppm:n=4,n=5":             "twice",
		"ppm:n=0":                 "1",
		"ppm:g=4097":              "4096",
		"vvtpm:l=128":             "127",
		"vvtpm:n=-1":              "10000",
		"vvtpm:lanes=65":          "64",
		"vvtpm:rule=oja":          "antihebb",
		"tpm:lanes=3":             "use vvtpm",
		strings.Repeat("p", 1000): "255",
	} {
		a, err := kx.Parse(name)
		assert.Nil(t, a, name)
		assert.ErrorIs(t, err, kx.ErrParameter, name)
		assert.ErrorContains(t, err, hint, name)
	}
}

func TestNoneIsComparableAndGivesNoSecret(t *testing.T) {
	a, err := kx.Parse("none")
	require.NoError(t, err)
	assert.True(t, a == kx.None())
	assert.False(t, kx.DefaultPPM() == kx.None())
	e, err := a.Start(kx.Initiator, [32]byte{}, nil)
	assert.Nil(t, e)
	assert.ErrorIs(t, err, kx.ErrParameter)
}

type stated struct {
	kx.KeyAgreement
	limits kx.Limits
}

func (s stated) Limits() kx.Limits { return s.limits }

func TestLimitsOf(t *testing.T) {
	defaults := kx.Limits{Messages: kx.DefaultMessages, MessageBytes: kx.DefaultMessageBytes}
	assert.Equal(t, defaults, kx.LimitsOf(struct{ kx.KeyAgreement }{}))
	assert.Equal(t, defaults, kx.LimitsOf(stated{limits: kx.Limits{Messages: -1}}))
	assert.Equal(t, kx.Limits{Messages: 2, MessageBytes: kx.MaxMessageBytes},
		kx.LimitsOf(stated{limits: kx.Limits{Messages: 2, MessageBytes: 1 << 30}}))
}
