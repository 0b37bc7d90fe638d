// Command csi-plugin serves the CSI Identity service from the specification's own bindings.
package main

import (
	"context"
	"flag"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/peer"
)

var (
	driverName = flag.String("driver-name", "disk.example.com", "name of the driver")
	answer     = flag.String("probe", "ready", "what Probe says: ready, not-ready, unset or fail")
)

func main() {
	flag.Parse()
	info := &registerapi.PluginInfo{Type: registerapi.CSIPlugin, Name: *driverName, SupportedVersions: []string{"1.0.0"}}
	peer.Run(info, func(server *grpc.Server) { csi.RegisterIdentityServer(server, identity{}) })
}

type identity struct {
	csi.UnimplementedIdentityServer
}

func (identity) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: *driverName, VendorVersion: "1.0.0"}, nil
}

func (identity) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	switch *answer {
	case "unset":
		return &csi.ProbeResponse{}, nil
	case "fail":
		return nil, status.Error(codes.FailedPrecondition, "the array is 100% offline")
	default:
		return &csi.ProbeResponse{Ready: wrapperspb.Bool(*answer == "ready")}, nil
	}
}
