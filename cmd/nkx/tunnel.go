package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/neuralkx/neuralkx/cmd/nkx/internal/report"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/socket"
	"github.com/neuralkx/neuralkx/cmd/nkx/internal/tunnel"
	"github.com/neuralkx/neuralkx/conn"
)

const tunnelHelp = `

SIGHUP reads the key file again, and resets the connections of removed keys.
SIGTERM and SIGINT stop listening and wait for connections to end, until
--drain-timeout or a second signal.

` + addressHelp

func tunnelCommand() *cobra.Command {
	const (
		serverExample = "  nkx tunnel server --key nkx.key --listen 7379 --to 6379"
		clientExample = "  nkx tunnel client --key nkx.key --listen 6379 --to host:7379"
	)
	return group(&cobra.Command{
		Use:   "tunnel",
		Short: "Carry TCP or Unix connections between two machines",
		Long: `Carry TCP or Unix connections between two machines:

  program --plain--> tunnel client ==encrypted==> tunnel server --plain--> backend`,
		Example: serverExample + "\n" + clientExample,
	}, tunnelEnd(conn.Server, &cobra.Command{
		Use:   "server --key FILE --listen ADDRESS --to ADDRESS",
		Short: "Accept encrypted connections, and pass them to a backend",
		Long: "Accept encrypted connections with any key in the file, and pass each to the\nbackend once it is authenticated." +
			tunnelHelp + "\nA port alone means every interface for --listen, and 127.0.0.1 for --to.",
		Example: serverExample + "\n  nkx tunnel server --key nkx.key --listen '[::1]:7080' --to unix:/run/app.sock",
	}), tunnelEnd(conn.Client, &cobra.Command{
		Use:   "client --key FILE --listen ADDRESS --to ADDRESS",
		Short: "Accept plain connections, and pass them to a tunnel server",
		Long: "Accept plain connections, and pass each to a tunnel server, encrypted under the\nfile's first key." +
			tunnelHelp + "\nA port alone means 127.0.0.1.",
		Example: clientExample + "\n  nkx tunnel client --key nkx.key --listen unix:app.sock --to host:7080",
	}))
}

type tunnelOptions struct {
	options
	role           conn.Role
	listen, to     string
	maxConnections int
	drainTimeout   time.Duration
	logFormat      string
}

func tunnelEnd(role conn.Role, cmd *cobra.Command) *cobra.Command {
	o := &tunnelOptions{role: role}
	f := cmd.Flags()
	f.StringVar(&o.listen, "listen", "", "the `ADDRESS` to listen on (required)")
	f.StringVar(&o.to, "to", "", "the `ADDRESS` to pass connections to (required)")
	o.addFlags(cmd)
	o.addListenFlags(cmd)
	f.IntVar(&o.maxConnections, "max-connections", 4096, "reset new connections while this many are open")
	f.DurationVar(&o.drainTimeout, "drain-timeout", 30*time.Second, "time that connections get to end after SIGTERM")
	f.StringVar(&o.logFormat, "log-format", "text", "`FORMAT` of the log on standard error: text or json")
	complete(cmd, "log-format", "text", "json")
	cmd.Args = argumentsNeeded(0, "no argument; give the addresses with --listen and --to")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(*cobra.Command, []string) error { return o.run() }
	return cmd
}

func (o *tunnelOptions) run() error {
	handler, err := o.logHandler()
	if err != nil {
		return err
	}
	log, flush := limited(handler)
	defer flush()
	cfg, err := o.tunnelConfig(log)
	if err != nil {
		return err
	}

	reload, stop := make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Notify(stop, stopSignals()...)
	signal.Ignore(syscall.SIGPIPE) // connections outlive the reader of the log

	t, err := tunnel.Start(cfg)
	if err != nil {
		return exitWith(exitFailure, err)
	}
	if o.role == conn.Client && socket.Exposed(t.Addr()) {
		log.Warn("other machines can use this tunnel without the key", "hint", "give --listen a port alone")
	}
	log.Info("listening", "address", t.Addr().String(), "to", cfg.To.String(), "keys", len(cfg.Channel.Keys))
	go func() { // apart, so that a key file that blocks cannot hold up a stop
		for range reload {
			o.reload(log, t)
		}
	}()
	<-stop
	o.drain(log, t, stop)
	return nil
}

func (o *tunnelOptions) logHandler() (slog.Handler, error) {
	settings := &slog.HandlerOptions{Level: o.logLevel()}
	switch o.logFormat {
	case "text":
		return slog.NewTextHandler(os.Stderr, settings), nil
	case "json":
		return slog.NewJSONHandler(os.Stderr, settings), nil
	}
	return nil, errors.New("--log-format is text or json")
}

func (o *tunnelOptions) tunnelConfig(log *slog.Logger) (cfg tunnel.Config, err error) {
	switch {
	case o.listen == "" || o.to == "":
		return cfg, errors.New("--listen ADDRESS and --to ADDRESS are both needed")
	case o.maxConnections < 1:
		return cfg, errors.New("--max-connections must be at least 1")
	case o.drainTimeout < 0:
		return cfg, errors.New("--drain-timeout must not be negative")
	}
	cfg = tunnel.Config{Role: o.role, Sockets: o.sockets, MaxConnections: o.maxConnections, Log: log}
	host := socket.Everywhere
	if o.role == conn.Client {
		host = socket.Loopback // whoever reaches the plain side needs no key
	}
	if cfg.Listen, err = socket.Parse(o.listen, host); err != nil {
		return cfg, fmt.Errorf("--listen: %w", err)
	}
	if cfg.To, err = parseTarget(o.to); err != nil {
		return cfg, fmt.Errorf("--to: %w", err)
	}
	if cfg.Listen == cfg.To {
		return cfg, errors.New("--listen and --to are the same, so the tunnel would dial itself")
	}
	channel, err := o.config(log, o.role)
	if err != nil {
		return cfg, err
	}
	cfg.Channel = *channel
	return cfg, nil
}

func (o *tunnelOptions) reload(log *slog.Logger, t *tunnel.Tunnel) {
	keys, err := readKeys(log, o.keyFile)
	if err != nil {
		log.Error("reload failed, and the old keys stay", report.Error(err))
		return
	}
	removed := t.SetKeys(keys)
	log.Info("reloaded", "keys", len(keys), "removed", removed, "first_key_id", keys[0].ID())
}

func (o *tunnelOptions) drain(log *slog.Logger, t *tunnel.Tunnel, stop <-chan os.Signal) {
	defer log.Info("stopped")
	done := t.Drain()
	log.Info("draining", "connections", t.Open(), "timeout", o.drainTimeout.String())
	select {
	case <-done:
		return
	case <-stop:
	case <-time.After(o.drainTimeout):
	}
	log.Warn("resetting the remaining connections", "connections", t.Open())
	t.Cut()
	<-done
}
