package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/handshake"
	"github.com/neuralkx/neuralkx/kx"
)

const addressHelp = "An address is PORT, HOST:PORT, [IPV6]:PORT or unix:PATH."

// options are the flags of every command that opens a channel.
type options struct {
	keyFile    string
	agreements []string
	hybrid     conn.Hybrid
	serverName string
	sockets    socket.Options
	verbose    bool
}

func (o *options) addFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&o.keyFile, "key", "k", "", "the key `FILE` (required)")
	f.StringVar(&o.serverName, "server-name", "", "a `NAME` that both ends must give; tells apart servers that share a key")
	f.StringArrayVar(&o.agreements, "agreement", nil, "agreement `NAME`, such as vvtpm:lanes=2, kem:ML-KEM-1024 or none; repeat to allow several (default ppm, vvtpm, none)")
	f.TextVar(&o.hybrid, "hybrid", conn.X25519MLKEM768, "key share `MODE`, for a server the weakest allowed: X25519MLKEM768, X25519 or InsecureNeuralOnly")
	f.DurationVar(&o.sockets.Timeout, "timeout", handshake.DefaultTimeout, "time allowed for connecting, and for the handshake")
	f.DurationVar(&o.sockets.KeepAlive, "keepalive", 15*time.Second, "idle time between TCP keep-alive probes; 0 for none")
	f.BoolVarP(&o.verbose, "verbose", "v", false, "log each connection, and what was negotiated")
	complete(cmd, "agreement", "ppm", "vvtpm", "tpm", "cvtpm", "none")
	complete(cmd, "hybrid", conn.X25519MLKEM768.String(), conn.X25519.String(), conn.InsecureNeuralOnly.String())
}

// addListenFlags adds those that only a listener needs.
func (o *options) addListenFlags(cmd *cobra.Command) {
	o.sockets.Mode = 0o600
	cmd.Flags().Var((*octalMode)(&o.sockets.Mode), "socket-mode", "permissions of a Unix socket that nkx listens on")
}

func complete(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// config checks the flags and reads the keys.
func (o *options) config(log *slog.Logger, role conn.Role) (*conn.Config, error) {
	switch {
	case o.keyFile == "":
		return nil, errors.New("--key FILE is needed; make one with `nkx keygen -o FILE`")
	case o.sockets.Timeout <= 0:
		return nil, errors.New("--timeout must be above zero")
	case o.sockets.KeepAlive != 0 && (o.sockets.KeepAlive < time.Second || o.sockets.KeepAlive > 9*time.Hour):
		return nil, errors.New("--keepalive must be from 1s to 9h, or 0") // Linux ignores more
	}
	cfg := &conn.Config{Hybrid: o.hybrid, ServerName: o.serverName, HandshakeTimeout: o.sockets.Timeout}
	for _, name := range o.agreements {
		a, err := kx.Parse(name)
		if err != nil {
			return nil, fmt.Errorf("--agreement: %w", err)
		}
		cfg.Agreements = append(cfg.Agreements, a)
	}
	var err error
	if cfg.Keys, err = readKeys(log, o.keyFile); err != nil {
		return nil, exitWith(exitUsage, err)
	}
	if o.hybrid == conn.InsecureNeuralOnly {
		log.Warn("no forward secrecy: whoever learns the key may read recorded traffic", "hint", "leave out --hybrid")
	}
	return cfg, cfg.Check(role)
}

// parseTarget parses an address to dial.
func parseTarget(text string) (socket.Addr, error) {
	addr, err := socket.Parse(text, socket.Loopback)
	if err == nil && addr.AnyPort() {
		err = errors.New("port 0 cannot be dialled")
	}
	return addr, err
}

// An octalMode is a flag written as for chmod.
type octalMode fs.FileMode

func (m *octalMode) String() string { return fmt.Sprintf("%04o", uint32(*m)) }
func (m *octalMode) Type() string   { return "OCTAL" }

func (m *octalMode) Set(text string) error {
	n, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return errors.New("write it in octal, up to 0777")
	}
	*m = octalMode(n)
	return nil
}
