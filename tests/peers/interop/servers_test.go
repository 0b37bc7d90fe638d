package interop

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"plugprobe/tests/peers/internal/harness"
)

// healthServer starts grpc-go's own health service, with a service name for each way to answer, and returns its address.
func healthServer(t *testing.T, network, address string) string {
	stock := health.NewServer()
	stock.SetServingStatus("up", healthpb.HealthCheckResponse_SERVING)
	stock.SetServingStatus("down", healthpb.HealthCheckResponse_NOT_SERVING)
	stock.SetServingStatus("undecided", healthpb.HealthCheckResponse_UNKNOWN)
	stock.SetServingStatus("service-unknown", healthpb.HealthCheckResponse_SERVICE_UNKNOWN)
	stock.SetServingStatus("from-the-future", 9)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, scriptedHealth{stock, t.Context()})
	return serveGRPC(t, server, listen(t, network, address))
}

type scriptedHealth struct {
	*health.Server
	test context.Context
}

func (s scriptedHealth) Check(ctx context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	var code codes.Code
	if _, err := fmt.Sscanf(request.Service, "code-%d", &code); err == nil {
		return nil, status.Error(code, `100% "broken", naïvely`)
	}
	switch request.Service {
	case "hang":
		<-s.test.Done()
	case "echo-headers":
		return nil, status.Errorf(codes.Aborted, "%q %q",
			metadata.ValueFromIncomingContext(ctx, "x-first"), metadata.ValueFromIncomingContext(ctx, "x-second"))
	case "echo-binary":
		return nil, status.Errorf(codes.Aborted, "%q", metadata.ValueFromIncomingContext(ctx, "x-bin"))
	case "echo-agent":
		var product string
		_, _ = fmt.Sscan(metadata.ValueFromIncomingContext(ctx, "user-agent")[0], &product)
		return nil, status.Error(codes.Aborted, product)
	}
	return s.Server.Check(ctx, request)
}

func serveGRPC(t *testing.T, server *grpc.Server, listener net.Listener) string {
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func listen(t *testing.T, network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// refusingPort binds a port without listening, so that it refuses connections and nobody else can take it.
func refusingPort(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	harness.Must(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	harness.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	harness.Must(t, err)
	return fmt.Sprintf("127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}
