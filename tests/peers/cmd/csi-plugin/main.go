// Command csi-plugin serves the CSI Identity and Node services from the specification's own bindings.
//
// The control file holds hold-node-info (NodeGetInfo waits until that is taken back) or fail-publish.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/peer"
)

var (
	driverName  = flag.String("driver-name", "disk.example.com", "name of the driver")
	answer      = flag.String("probe", "ready", "what Probe says: ready, not-ready, unset or fail")
	controlFile = flag.String("control-file", "", "file with the Node service's fault, if there is one")
)

func main() {
	flag.Parse()
	info := &registerapi.PluginInfo{Type: registerapi.CSIPlugin, Name: *driverName, SupportedVersions: []string{"1.0.0"}}
	peer.Run(info, func(server *grpc.Server) {
		csi.RegisterIdentityServer(server, identity{})
		csi.RegisterNodeServer(server, node{})
	})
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

type node struct {
	csi.UnimplementedNodeServer
}

func (node) NodeGetInfo(ctx context.Context, _ *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	log.Print("NodeGetInfo was called")
	for fault() == "hold-node-info" {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return &csi.NodeGetInfoResponse{NodeId: "node"}, nil
}

func (node) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (node) NodePublishVolume(context.Context, *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	if fault() == "fail-publish" {
		return nil, status.Error(codes.Internal, "the mount helper has crashed")
	}
	return &csi.NodePublishVolumeResponse{}, nil
}

func fault() string {
	content, _ := os.ReadFile(*controlFile)
	return strings.TrimSpace(string(content))
}
