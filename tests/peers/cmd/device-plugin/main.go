// Command device-plugin is a device plugin on the kubelet's bindings, with switches for the faults that a probe must see.
//
// The control file holds old-version (register with a version that the kubelet refuses), no-stream (end ListAndWatch),
// or the number of healthy devices. With anything else, all are healthy.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	deviceapi "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"plugprobe/tests/peers/internal/peer"
)

const devices = 4

var (
	resource      = flag.String("resource", "example.com/widget", "name of the resource")
	kubeletSocket = flag.String("kubelet-socket", "", "register there at the start, and when the control file changes while no stream is open")
	controlFile   = flag.String("control-file", "", "file with the fault, if there is one")
)

func main() {
	flag.Parse()
	p := &plugin{}
	if *kubeletSocket != "" {
		go p.registerOnChange()
	}
	info := &registerapi.PluginInfo{Type: registerapi.DevicePlugin, Name: *resource, SupportedVersions: []string{deviceapi.Version}}
	peer.Run(info, func(server *grpc.Server) { deviceapi.RegisterDevicePluginServer(server, p) })
}

type plugin struct {
	deviceapi.UnimplementedDevicePluginServer
	streams atomic.Int32
}

func (*plugin) GetDevicePluginOptions(context.Context, *deviceapi.Empty) (*deviceapi.DevicePluginOptions, error) {
	return &deviceapi.DevicePluginOptions{GetPreferredAllocationAvailable: true}, nil
}

func (p *plugin) ListAndWatch(_ *deviceapi.Empty, stream deviceapi.DevicePlugin_ListAndWatchServer) error {
	p.streams.Add(1)
	defer p.streams.Add(-1)
	log.Print("stream opened")
	defer log.Print("stream ended")
	for mode := currentMode(); mode != "no-stream" && stream.Context().Err() == nil; mode = nextMode(stream.Context(), mode) {
		if err := stream.Send(list(mode)); err != nil {
			return err
		}
	}
	return nil
}

func list(mode string) *deviceapi.ListAndWatchResponse {
	healthy, err := strconv.Atoi(mode)
	if err != nil {
		healthy = devices
	}
	response := &deviceapi.ListAndWatchResponse{}
	for index := range devices {
		device := &deviceapi.Device{ID: fmt.Sprint("device-", index), Health: deviceapi.Unhealthy}
		if index < healthy {
			device.Health = deviceapi.Healthy
		}
		response.Devices = append(response.Devices, device)
	}
	return response
}

func (p *plugin) registerOnChange() {
	conn, err := grpc.NewClient("unix:"+*kubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	for mode := currentMode(); ; mode = nextMode(context.Background(), mode) {
		if mode == "no-stream" || p.streams.Load() > 0 {
			continue
		}
		endpoint := filepath.Base(flag.Lookup("socket").Value.String())
		request := &deviceapi.RegisterRequest{Version: deviceapi.Version, Endpoint: endpoint, ResourceName: *resource}
		if mode == "old-version" {
			request.Version = "v1alpha"
		}
		_, err := deviceapi.NewRegistrationClient(conn).Register(context.Background(), request)
		log.Printf("registered=%t %v", err == nil, err)
	}
}

func currentMode() string {
	content, _ := os.ReadFile(*controlFile)
	return strings.TrimSpace(string(content))
}

// nextMode waits until the mode differs from the given one, or ctx ends.
func nextMode(ctx context.Context, mode string) string {
	for ctx.Err() == nil && currentMode() == mode {
		time.Sleep(100 * time.Millisecond)
	}
	return currentMode()
}
