package handshake

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/kx"
)

type named struct {
	plugin
	name string
}

func (n named) Name() string { return n.name }

func TestBadConfigsNameTheField(t *testing.T) {
	for field, spoil := range map[string]func(*Config){
		"needs Keys":        func(c *Config) { c.Keys = nil },
		"Keys[1]":           func(c *Config) { c.Keys = append(c.Keys, authseed.Key{}) },
		"Hybrid(3)":         func(c *Config) { c.Hybrid = 3 },
		"Ciphers[0]":        func(c *Config) { c.Ciphers = []Cipher{0} },
		"Ciphers[1]":        func(c *Config) { c.Ciphers = []Cipher{AES256GCM, AES256GCM} },
		"ServerName":        func(c *Config) { c.ServerName = strings.Repeat("n", 256) },
		"HandshakeTimeout":  func(c *Config) { c.HandshakeTimeout = -1 },
		"RenewAfter":        func(c *Config) { c.RenewAfter = -1 },
		"Heartbeat":         func(c *Config) { c.Heartbeat = maxHeartbeat + 1 },
		"Protocols[1]":      func(c *Config) { c.Protocols = []string{"h2", ""} },
		"Protocols are":     func(c *Config) { c.Protocols = slices.Repeat([]string{"h2"}, 400) },
		"kept for kx.None":  func(c *Config) { c.Agreements = []kx.KeyAgreement{named{name: "none"}} },
		"needs a key share": func(c *Config) { c.Agreements, c.Hybrid = []kx.KeyAgreement{kx.None()}, InsecureNeuralOnly },
		"MaxPending":        func(c *Config) { c.MaxPending = -1 },
		"Agreements[0] is":  func(c *Config) { c.Agreements = []kx.KeyAgreement{nil} },
		"Agreements[0]:":    func(c *Config) { c.Agreements = []kx.KeyAgreement{named{}} },
		"16 Agreements":     func(c *Config) { c.Agreements = slices.Repeat(defaultAgreements, 9) },
	} {
		cfg := config()
		spoil(&cfg)
		for _, role := range []Role{Client, Server} {
			_, err := New(role, &cfg, Env{})
			assert.ErrorIs(t, err, ErrConfig)
			assert.ErrorContains(t, err, field)
		}
	}
	assert.ErrorIs(t, (*Config)(nil).Check(Client), ErrConfig)
	assert.ErrorIs(t, new(config()).Check(Role(2)), ErrConfig)
}

func TestLargestConfigFitsAHello(t *testing.T) {
	a := named{constant(1, "x"), strings.Repeat("a", 255)}
	cfg := config(slices.Repeat([]kx.KeyAgreement{a}, maxAgreements)...)
	cfg.ServerName, cfg.SessionCache = strings.Repeat("n", maxNameBytes), NewSessionCache(1)
	cfg.Protocols, cfg.Binding, cfg.Heartbeat = slices.Repeat([]string{a.name}, 4), make([]byte, 1<<20), maxHeartbeat
	both(cfg).succeed(t)
	assert.True(t, both(cfg).succeed(t).State.Resumed)
}

func TestHybridText(t *testing.T) {
	for want := range Hybrid(3) {
		text, err := want.MarshalText()
		require.NoError(t, err)
		got := Hybrid(9)
		require.NoError(t, got.UnmarshalText([]byte(strings.ToLower(string(text)))))
		assert.Equal(t, want, got)
	}
	assert.ErrorIs(t, new(Hybrid).UnmarshalText([]byte("none")), ErrConfig)
}
