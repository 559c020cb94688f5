// Package nkxgrpc runs gRPC over the channel of package [conn]. It is a module
// of its own, so that other users of the channel do not depend on gRPC.
//
//	l, err := conn.Listen("tcp", ":7000", cfg)
//	go grpc.NewServer(grpc.Creds(nkxgrpc.ServerCredentials())).Serve(l)
//
//	client, err := grpc.NewClient("host:7000", grpc.WithTransportCredentials(nkxgrpc.ClientCredentials(cfg)))
package nkxgrpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/peer"

	"github.com/neuralkx/neuralkx/conn"
)

const securityProtocol = "neuralkx"

var (
	errPlainListener  = errors.New("nkxgrpc: refusing connections that are not a *conn.Conn; Serve a listener from conn.Listen or conn.NewListener")
	errServerOnClient = fmt.Errorf("%w: a gRPC client needs nkxgrpc.ClientCredentials", conn.ErrConfig)
	errClientOnServer = fmt.Errorf("%w: a gRPC server needs nkxgrpc.ServerCredentials", conn.ErrConfig)
)

// ServerCredentials are for a server that will Serve a listener from
// [conn.Listen] or [conn.NewListener]. That listener runs the handshakes, so its
// limits and its OnHandshakeError apply.
//
// The server never serves in the clear. It closes each connection of any other
// listener unread, and says so once in gRPC's log.
func ServerCredentials() credentials.TransportCredentials { return new(serverCredentials) }

// ClientCredentials run a client's handshake on each connection that gRPC makes.
// The target's authority is not authenticated: servers that share a key are told
// apart by [conn.Config.ServerName].
func ClientCredentials(cfg *conn.Config) credentials.TransportCredentials {
	return &clientCredentials{cfg: cfg}
}

// Peer returns the state of the channel on which a call came, whose KeyName and
// KeyID tell the caller. It takes the context of a server's handler or
// interceptor, or of a client's stream, and returns false for any other.
func Peer(ctx context.Context) (conn.State, bool) {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(AuthInfo); ok {
			return info.State(), true
		}
	}
	return conn.State{}, false
}

// A channel is a *conn.Conn, or a type that embeds one.
type channel interface{ State() conn.State }

// AuthInfo is the type of [peer.Peer.AuthInfo] at both ends. Its security level
// is that of TLS, so per-RPC credentials that require transport security work.
type AuthInfo struct {
	credentials.CommonAuthInfo
	channel channel
}

func newAuthInfo(c channel) AuthInfo {
	return AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}, c}
}

// AuthType returns "neuralkx".
func (AuthInfo) AuthType() string { return securityProtocol }

// State returns the state of the channel.
func (a AuthInfo) State() conn.State {
	if a.channel == nil {
		return conn.State{}
	}
	return a.channel.State()
}

// ValidateAuthority lets a call set any authority, since a key vouches for no
// host name. Without it, gRPC refuses the option grpc.CallAuthority.
func (AuthInfo) ValidateAuthority(string) error { return nil }

// common is what the credentials of both roles share.
type common struct{ logged sync.Once }

func (*common) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: securityProtocol}
}

// OverrideServerName is deprecated, and gRPC no longer calls it.
func (*common) OverrideServerName(string) error {
	return fmt.Errorf("%w: set Config.ServerName in place of OverrideServerName", conn.ErrConfig)
}

// refuse fails a server's handshake for a mistake in its setup. By default gRPC
// would not show the error, and strangers must not be able to fill the log.
func (c *common) refuse(err error) (net.Conn, credentials.AuthInfo, error) {
	c.logged.Do(func() { grpclog.Error(err) })
	return nil, nil, err
}

type serverCredentials struct{ common }

func (s *serverCredentials) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	ch, ok := c.(channel)
	if !ok {
		return s.refuse(errPlainListener)
	}
	return c, newAuthInfo(ch), nil
}

func (*serverCredentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errServerOnClient
}

func (*serverCredentials) Clone() credentials.TransportCredentials { return ServerCredentials() }

type clientCredentials struct {
	common
	cfg *conn.Config
}

func (c *clientCredentials) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	ch, err := conn.Upgrade(ctx, raw, conn.Client, c.cfg)
	if err != nil {
		return nil, nil, err
	}
	return ch, newAuthInfo(ch), nil
}

func (c *clientCredentials) ServerHandshake(net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return c.refuse(errClientOnServer)
}

func (c *clientCredentials) Clone() credentials.TransportCredentials { return ClientCredentials(c.cfg) }
