// Package peer holds what the small plugins share: a counted gRPC server on a unix socket, and plugin registration.
package peer

import (
	"context"
	"flag"
	"log"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/calls"
)

var (
	socket       = flag.String("socket", "", "unix socket to serve on")
	countsSocket = flag.String("counts-socket", "", "unix socket that gives each client the call counts as JSON")
	registration = flag.String("registration-socket", "", "also answer GetInfo, on this socket")
)

// Run serves a plugin until the process is killed, and logs "ready" once it listens. Flags must have been parsed.
func Run(info *registerapi.PluginInfo, register func(*grpc.Server)) {
	counter, err := calls.Publish(*countsSocket)
	if err != nil {
		log.Fatal(err)
	}
	serve(*socket, counter, register)
	if *registration != "" {
		info.Endpoint = *socket
		serve(*registration, counter, func(server *grpc.Server) {
			registerapi.RegisterRegistrationServer(server, registrar{info: info})
		})
	}
	log.Print("ready")
	select {}
}

func serve(path string, counter *calls.Counter, register func(*grpc.Server)) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		log.Fatal(err)
	}
	_ = os.Remove(path) // left by a killed predecessor
	listener, err := net.Listen("unix", path)
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(counter.Unary), grpc.StreamInterceptor(counter.Stream))
	register(server)
	go func() { log.Fatal(server.Serve(listener)) }()
}

type registrar struct {
	registerapi.UnimplementedRegistrationServer
	info *registerapi.PluginInfo
}

func (r registrar) GetInfo(context.Context, *registerapi.InfoRequest) (*registerapi.PluginInfo, error) {
	return r.info, nil
}
