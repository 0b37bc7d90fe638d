// Package kubelet probes a gRPC health server the way the kubelet does.
package kubelet

import (
	"context"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// Probe makes one Check on a new connection, with one deadline over the dial and the call.
func Probe(address, service string, timeout time.Duration, options ...grpc.CallOption) (*healthpb.HealthCheckResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: service}, options...)
}

// Dial connects to HOST:PORT or unix:PATH. It is the deprecated, blocking dial because the kubelet's is.
func Dial(ctx context.Context, address string, overrides ...grpc.DialOption) (*grpc.ClientConn, error) {
	options := []grpc.DialOption{
		grpc.WithUserAgent("kube-probe/1.34"),
		grpc.WithBlock(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
	}
	if !strings.HasPrefix(address, "unix:") {
		options = append(options, grpc.WithContextDialer(dialLingering))
	}
	return grpc.DialContext(ctx, address, append(options, overrides...)...)
}

func dialLingering(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetLinger(1)
}
