package nkxgrpc_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
	"github.com/neuralkx/neuralkx/internal/testkit/await"
	"github.com/neuralkx/neuralkx/internal/testkit/loopback"
	"github.com/neuralkx/neuralkx/nkxgrpc"
)

// service is the part of gRPC's own test service that we need.
type service struct {
	testpb.UnimplementedTestServiceServer
}

func (service) UnaryCall(ctx context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	peer, _ := nkxgrpc.Peer(ctx)
	return &testpb.SimpleResponse{Username: peer.KeyName, Payload: &testpb.Payload{Body: make([]byte, r.ResponseSize)}}, nil
}

// FullDuplexCall echoes.
func (service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if err == nil {
			err = stream.Send(&testpb.StreamingOutputCallResponse{Payload: r.Payload})
		}
		if err != nil {
			return err
		}
	}
}

func serve(tb testing.TB, l net.Listener, creds credentials.TransportCredentials, opts ...grpc.ServerOption) *grpc.Server {
	s := grpc.NewServer(append(opts, grpc.Creds(creds))...)
	testpb.RegisterTestServiceServer(s, service{})
	go s.Serve(l)
	tb.Cleanup(s.Stop)
	return s
}

func listen(tb testing.TB, cfg *conn.Config) net.Listener {
	l, err := conn.NewListener(loopback.Listen(tb), cfg)
	require.NoError(tb, err)
	return l
}

// tenant returns a server's Config with one key, "billing", and that tenant's credentials.
func tenant(t *testing.T) (*conn.Config, credentials.TransportCredentials) {
	key, ring := authseed.Generate(), authseed.NewKeyring()
	require.NoError(t, ring.Add("billing", key))
	return &conn.Config{Keyring: ring}, nkxgrpc.ClientCredentials(&conn.Config{Keys: []authseed.Key{key}})
}

func newClientConn(l net.Listener, creds credentials.TransportCredentials, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+l.Addr().String(), append(opts, grpc.WithTransportCredentials(creds))...)
}

func dial(tb testing.TB, l net.Listener, creds credentials.TransportCredentials, opts ...grpc.DialOption) testpb.TestServiceClient {
	cc, err := newClientConn(l, creds, opts...)
	require.NoError(tb, err)
	tb.Cleanup(func() { cc.Close() })
	return testpb.NewTestServiceClient(cc)
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), await.Patience)
	t.Cleanup(cancel)
	return ctx
}
