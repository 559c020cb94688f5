package main

import (
	"context"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/neuralkx/neuralkx/conn"
)

const protocol = "neuralkx"

// AuthInfo is what peer.FromContext tells a handler about its caller.
type AuthInfo struct {
	credentials.CommonAuthInfo
	State conn.State
}

// AuthType implements credentials.AuthInfo.
func (AuthInfo) AuthType() string { return protocol }

// NewCredentials secures a gRPC client or server with cfg.
func NewCredentials(cfg *conn.Config) credentials.TransportCredentials {
	return transportCredentials{cfg}
}

type transportCredentials struct{ cfg *conn.Config }

// ClientHandshake ignores the authority: what tells servers apart is
// Config.ServerName, which both ends set.
func (t transportCredentials) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.upgrade(ctx, raw, conn.Client)
}

func (t transportCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return t.upgrade(context.Background(), raw, conn.Server)
}

func (t transportCredentials) upgrade(ctx context.Context, raw net.Conn, role conn.Role) (net.Conn, credentials.AuthInfo, error) {
	c, err := conn.Upgrade(ctx, raw, role, t.cfg)
	if err != nil {
		return nil, nil, err
	}
	return c, AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}, c.State()}, nil
}

func (transportCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: protocol}
}

// Clone can share the Config, which never changes.
func (t transportCredentials) Clone() credentials.TransportCredentials { return t }

// OverrideServerName is deprecated, and gRPC no longer calls it.
func (transportCredentials) OverrideServerName(string) error {
	return errors.New("set conn.Config.ServerName instead")
}
