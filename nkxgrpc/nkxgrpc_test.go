package nkxgrpc_test

import (
	"context"
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/await"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
	"github.com/neuralkx/neuralkx/nkxgrpc"
)

// logged has the errors in gRPC's log, which are what it shows by default.
var logged = make(await.Lines, 100)

func TestMain(m *testing.M) {
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, logged))
	os.Exit(m.Run())
}

func TestPeerInInterceptorsHandlersAndClients(t *testing.T) {
	cfg, creds := tenant(t)
	entry, _ := cfg.Keyring.First()
	l, seen := listen(t, cfg), make(chan string, 2)
	note := func(ctx context.Context) {
		state, ok := nkxgrpc.Peer(ctx)
		assert.True(t, ok)
		seen <- state.KeyName
	}
	serve(t, l, nkxgrpc.ServerCredentials().Clone(),
		grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			note(ctx)
			return next(ctx, r)
		}),
		grpc.StreamInterceptor(func(s any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			note(stream.Context())
			return next(s, stream)
		}))
	client := dial(t, l, creds.Clone())

	var server peer.Peer
	reply, err := client.UnaryCall(bounded(t), &testpb.SimpleRequest{}, grpc.Peer(&server), grpc.CallAuthority("other.test"))
	require.NoError(t, err)
	assert.Equal(t, "billing", await.Value(t, seen))
	assert.Equal(t, "billing", reply.Username)
	assert.Equal(t, "neuralkx", server.AuthInfo.AuthType())
	assert.Equal(t, entry.Key.ID(), server.AuthInfo.(nkxgrpc.AuthInfo).State().KeyID)

	stream, err := client.FullDuplexCall(bounded(t))
	require.NoError(t, err)
	assert.Equal(t, "billing", await.Value(t, seen))
	state, _ := nkxgrpc.Peer(stream.Context())
	assert.Equal(t, entry.Key.ID(), state.KeyID)
}

func TestPeerOfOtherContexts(t *testing.T) {
	for _, p := range []*peer.Peer{{}, {AuthInfo: credentials.TLSInfo{}}} {
		_, ok := nkxgrpc.Peer(peer.NewContext(t.Context(), p))
		assert.False(t, ok)
	}
	_, ok := nkxgrpc.Peer(t.Context())
	assert.False(t, ok)
	assert.Zero(t, nkxgrpc.AuthInfo{}.State())
}

// A token checks the transport as gRPC's OAuth credentials do.
type token string

func (token) RequireTransportSecurity() bool { return true }

func (t token) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"token": string(t)}, credentials.CheckSecurityLevel(info.AuthInfo, credentials.PrivacyAndIntegrity)
}

func TestPerRPCCredentialsThatRequireSecurity(t *testing.T) {
	cfg, creds := tenant(t)
	l, seen := listen(t, cfg), make(chan []string, 1)
	serve(t, l, nkxgrpc.ServerCredentials(),
		grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			seen <- metadata.ValueFromIncomingContext(ctx, "token")
			return next(ctx, r)
		}))
	client := dial(t, l, creds, grpc.WithPerRPCCredentials(token("client")))
	_, err := client.UnaryCall(bounded(t), &testpb.SimpleRequest{}, grpc.PerRPCCredentials(token("call")))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"client", "call"}, await.Value(t, seen))
}

func TestListenerReportsStrangers(t *testing.T) {
	_, stranger := tenant(t)
	for want, creds := range map[error]credentials.TransportCredentials{conn.ErrAuthentication: stranger, conn.ErrProtocol: insecure.NewCredentials()} {
		cfg, _ := tenant(t)
		refused := make(chan error, 100)
		cfg.OnHandshakeError = func(_ net.Addr, err error) { refused <- err }
		l := listen(t, cfg)
		serve(t, l, nkxgrpc.ServerCredentials())
		_, err := dial(t, l, creds).UnaryCall(bounded(t), &testpb.SimpleRequest{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.ErrorIs(t, await.Value(t, refused), want)
		if want == conn.ErrAuthentication {
			assert.ErrorContains(t, err, want.Error())
		}
	}
}

func TestMistakenServerServesNothingAndSaysSoOnce(t *testing.T) {
	_, creds := tenant(t)
	for advice, server := range map[string]credentials.TransportCredentials{
		"Serve a listener from conn.Listen": nkxgrpc.ServerCredentials(),
		"needs nkxgrpc.ServerCredentials":   creds,
	} {
		l := loopback.Listen(t)
		serve(t, l, server)
		for _, client := range []credentials.TransportCredentials{insecure.NewCredentials(), creds} {
			_, err := dial(t, l, client).UnaryCall(bounded(t), &testpb.SimpleRequest{})
			assert.Equal(t, codes.Unavailable, status.Code(err))
		}
		assert.Contains(t, await.Value(t, logged), advice)
		assert.Empty(t, logged)
	}
}

func TestMistakenClient(t *testing.T) {
	cfg, _ := tenant(t)
	l := listen(t, cfg)
	serve(t, l, nkxgrpc.ServerCredentials())
	for _, creds := range []credentials.TransportCredentials{nkxgrpc.ServerCredentials(), nkxgrpc.ClientCredentials(nil), nkxgrpc.ClientCredentials(&conn.Config{})} {
		_, err := dial(t, l, creds).UnaryCall(bounded(t), &testpb.SimpleRequest{})
		assert.ErrorContains(t, err, conn.ErrConfig.Error())
	}
}

func TestSecondConnectionResumes(t *testing.T) {
	cfg := &conn.Config{Keys: []authseed.Key{authseed.Generate()}}
	l := listen(t, cfg)
	serve(t, l, nkxgrpc.ServerCredentials())
	for _, resumed := range []bool{false, true} {
		var server peer.Peer
		_, err := dial(t, l, nkxgrpc.ClientCredentials(cfg)).UnaryCall(bounded(t), &testpb.SimpleRequest{}, grpc.Peer(&server))
		require.NoError(t, err)
		assert.Equal(t, resumed, server.AuthInfo.(nkxgrpc.AuthInfo).State().Resumed)
	}
}

func TestGracefulStopFinishesACall(t *testing.T) {
	const size = 3 << 20
	cfg, creds := tenant(t)
	l, stopped := listen(t, cfg), make(chan struct{})
	var server *grpc.Server
	server = serve(t, l, nkxgrpc.ServerCredentials(),
		grpc.UnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			go func() {
				server.GracefulStop()
				close(stopped)
			}()
			return next(ctx, r)
		}))
	reply, err := dial(t, l, creds).UnaryCall(bounded(t), &testpb.SimpleRequest{ResponseSize: size})
	require.NoError(t, err)
	assert.Equal(t, size, len(reply.Payload.Body))
	await.Value(t, stopped)
}
