package main

import (
	"slices"

	"github.com/spf13/pflag"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/proxy"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/tunnel"
	"github.com/neuralkx/neuralkx/conn"
)

const maxStandby = 1024

// addressFlags names each kind's flags for its two addresses.
var addressFlags = map[tunnel.Kind]struct{ secure, secureHelp, plain, plainHelp string }{
	tunnel.Server: {"listen", "to listen on", "to", "of the backend"},
	tunnel.Client: {"to", "of the server", "listen", "to listen on"},
	tunnel.Hub:    {"listen", "to listen on for agents", "expose", "to listen on for programs"},
	tunnel.Agent:  {"hub", "of the hub", "to", "of the backend"},
}

// tunnelOptions are the flags of one tunnel, and the fields of its table in a
// configuration file.
type tunnelOptions struct {
	channelOptions
	kind           tunnel.Kind
	secure, plain  string
	allow          []string
	keyName        string
	maxConnections int
	standby        int
	sendProxy      bool
	acceptProxy    []string
}

func (o *tunnelOptions) define(f *pflag.FlagSet) {
	names := addressFlags[o.kind]
	f.StringVar(&o.secure, names.secure, "", "the `ADDRESS` "+names.secureHelp+" (required)")
	f.StringVar(&o.plain, names.plain, "", "the `ADDRESS` "+names.plainHelp+" (required)")
	if o.kind.Role() == conn.Server {
		f.StringSliceVar(&o.allow, "allow", []string{tunnel.AnyKey}, "accept only the keys with these `NAMES`")
		f.StringSliceVar(&o.acceptProxy, "accept-proxy", nil, "take a PROXY header from these `RELAYS`: IP addresses, networks, or unix")
	} else {
		f.StringVar(&o.keyName, "key-name", tunnel.AnyKey, "dial with the first key of this `NAME`")
		f.IntVar(&o.standby, "standby", 4, "channels to keep ready for new connections")
	}
	if o.kind.HasBackend() {
		f.BoolVar(&o.sendProxy, "send-proxy", false, "tell the backend the peer's address and key, in a PROXY header of version 2")
	}
	o.channelOptions.define(f)
	if o.kind != tunnel.Agent {
		o.defineListening(f)
	}
	f.IntVar(&o.maxConnections, "max-connections", 4096, "reset new connections while this many are open")
}

// spec checks the flags. Relative paths begin at dir.
func (o *tunnelOptions) spec(dir string) (s tunnel.Spec, err error) {
	s = tunnel.Spec{Kind: o.kind, Sockets: o.sockets, MaxConnections: o.maxConnections, Standby: min(o.standby, o.maxConnections), SendProxy: o.sendProxy}
	switch {
	case o.maxConnections < 1:
		return s, badFlag("max-connections", "must be at least 1")
	case o.standby < 0 || o.standby > maxStandby:
		return s, badFlag("standby", "must be from 0 to %d", maxStandby)
	case o.standby == 0 && o.kind == tunnel.Agent:
		return s, badFlag("standby", "an agent needs at least 1")
	}
	if s.Secure, s.Plain, err = o.addresses(dir); err != nil {
		return s, err
	}
	if s.Keys, err = o.keyNames(); err != nil {
		return s, err
	}
	if s.AcceptProxy, err = proxy.ParseTrust(o.acceptProxy); err != nil {
		return s, flagError{"accept-proxy", err}
	}
	s.Channel, err = o.channel(o.kind.Role())
	return s, err
}

func (o *tunnelOptions) addresses(dir string) (secure, plain socket.Addr, err error) {
	names := addressFlags[o.kind]
	parseSecure, parsePlain := socket.ParseTarget, socket.ParseTarget
	if o.kind.Role() == conn.Server {
		parseSecure = func(text string) (socket.Addr, error) { return socket.Parse(text, socket.Everywhere) }
	}
	if !o.kind.HasBackend() {
		parsePlain = parseLocal // whoever reaches the plain side needs no key
	}
	if secure, err = addressFlag(names.secure, o.secure, dir, parseSecure); err != nil {
		return secure, plain, err
	}
	if plain, err = addressFlag(names.plain, o.plain, dir, parsePlain); err != nil {
		return secure, plain, err
	}
	if o.kind == tunnel.Server && plain.Reaches(secure) || o.kind == tunnel.Client && secure.Reaches(plain) {
		err = badFlag("to", "this is the address that the tunnel listens on, so it would dial itself")
	}
	return secure, plain, err
}

// parseLocal parses an address to listen on, where a port alone is for this
// machine only.
func parseLocal(text string) (socket.Addr, error) { return socket.Parse(text, socket.Loopback) }

func addressFlag(name, text, dir string, parse func(string) (socket.Addr, error)) (socket.Addr, error) {
	if text == "" {
		return socket.Addr{}, badFlag(name, "an address is needed")
	}
	addr, err := parse(text)
	if err == nil {
		addr, err = addr.Within(dir)
	}
	if err != nil {
		return addr, flagError{name, err}
	}
	return addr, nil
}

func (o *tunnelOptions) keyNames() ([]string, error) {
	flag, names := "allow", o.allow
	if o.kind.Role() == conn.Client {
		flag, names = "key-name", []string{o.keyName}
	}
	if slices.ContainsFunc(names, func(name string) bool { return name != tunnel.AnyKey && !authseed.ValidName(name) }) {
		return nil, badFlag(flag, "%w", authseed.ErrInvalidName) // without the text, which may be a key
	}
	return names, nil
}
