// GRPC runs a gRPC server and client with neuralkx as their transport
// credentials. It is a module of its own, so that the library's users do not
// depend on gRPC.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/neuralkx/neuralkx/authseed"
	"github.com/neuralkx/neuralkx/conn"
)

func main() {
	key := authseed.Generate()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.Creds(NewCredentials(&conn.Config{Keys: []authseed.Key{key}})),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			p, _ := peer.FromContext(ctx)
			fmt.Println("server: the caller used our key:", p.AuthInfo.(AuthInfo).State.KeyID == key.ID())
			return next(ctx, request)
		}),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	defer server.GracefulStop()
	go server.Serve(l)

	fmt.Println("right key:", check(l.Addr().String(), key))
	fmt.Println("wrong key:", check(l.Addr().String(), authseed.Generate()))
}

func check(addr string, key authseed.Key) fmt.Stringer {
	client, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(NewCredentials(&conn.Config{Keys: []authseed.Key{key}})))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	response, err := grpc_health_v1.NewHealthClient(client).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err != nil {
		return status.Code(err)
	}
	return response.Status
}
