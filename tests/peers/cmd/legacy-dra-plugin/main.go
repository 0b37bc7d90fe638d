// Command legacy-dra-plugin serves the alpha DRA API of Kubernetes 1.28 to 1.33.
//
// The current bindings have dropped it, so the service is declared here. With no claims, both of its messages are empty.
package main

import (
	"context"
	"flag"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/peer"
)

func main() {
	driverName := flag.String("driver-name", "gpu.example.com", "name of the driver")
	versions := flag.String("advertise", "1.0.0", "versions that GetInfo lists")
	flag.Parse()

	info := &registerapi.PluginInfo{Type: registerapi.DRAPlugin, Name: *driverName, SupportedVersions: strings.Split(*versions, ",")}
	node := &grpc.ServiceDesc{
		ServiceName: "v1alpha3.Node",
		Methods:     []grpc.MethodDesc{{MethodName: "NodePrepareResources", Handler: prepare}},
	}
	peer.Run(info, func(server *grpc.Server) { server.RegisterService(node, nil) })
}

func prepare(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	request := &emptypb.Empty{}
	if err := decode(request); err != nil {
		return nil, err
	}
	method, _ := grpc.Method(ctx)
	return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) {
		return &emptypb.Empty{}, nil
	})
}
