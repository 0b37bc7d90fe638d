// Command baseline is the health service that DRA drivers write for themselves, as a process of its own:
// grpc-go with its defaults, kept connections to the plugin, and no log line for a pass.
package main

import (
	"context"
	"flag"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"plugprobe/tests/peers/internal/twocalls"
)

func main() {
	address := flag.String("listen", "127.0.0.1:0", "TCP address to serve on")
	kubeletRoot := flag.String("kubelet-root", "/var/lib/kubelet", "parent of plugins/ and plugins_registry/")
	driverName := flag.String("driver-name", "gpu.example.com", "name of the driver")
	flag.Parse()

	plugin, err := twocalls.New(*kubeletRoot, *driverName)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health{plugin: plugin})
	log.Printf("listening on %s", listener.Addr())
	log.Fatal(server.Serve(listener))
}

type health struct {
	healthpb.UnimplementedHealthServer
	plugin *twocalls.Client
}

func (h health) Check(ctx context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if request.Service != "" && request.Service != "liveness" {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	if err := h.plugin.Check(ctx); err != nil {
		log.Print(err)
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}, nil
}
