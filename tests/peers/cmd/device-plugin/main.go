// Command device-plugin is a device plugin on the kubelet's bindings. It offers no devices.
package main

import (
	"context"
	"flag"

	"google.golang.org/grpc"
	deviceapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/peer"
)

func main() {
	flag.Parse()
	info := &registerapi.PluginInfo{Type: registerapi.DevicePlugin, Name: "example.com/widget", SupportedVersions: []string{deviceapi.Version}}
	peer.Run(info, func(server *grpc.Server) { deviceapi.RegisterDevicePluginServer(server, plugin{}) })
}

type plugin struct {
	deviceapi.UnimplementedDevicePluginServer
}

func (plugin) GetDevicePluginOptions(context.Context, *deviceapi.Empty) (*deviceapi.DevicePluginOptions, error) {
	return &deviceapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}
