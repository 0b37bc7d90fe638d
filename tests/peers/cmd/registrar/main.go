// Command registrar registers a CSI driver with the kubelet, with switches for the faults that a probe must see.
//
// Each line of the control file is a fault: type=T, name=N, version=V, endpoint=E, delay=DURATION or gone=true.
// When the file changes the socket is made anew, so that the kubelet asks again. The kubelet's answer is logged.
package main

import (
	"cmp"
	"context"
	"flag"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

var (
	driverName  = flag.String("driver-name", "disk.example.com", "name of the driver")
	socket      = flag.String("socket", "", "unix socket to serve on")
	endpoint    = flag.String("endpoint", "", "the driver's socket, as the kubelet sees it")
	controlFile = flag.String("control-file", "", "file with the faults, if there are any")
)

func main() {
	flag.Parse()
	for {
		control := readControl()
		server := grpc.NewServer()
		if faults := parse(control); faults["gone"] == "" {
			registerapi.RegisterRegistrationServer(server, registrar{faults: faults})
			_ = os.Remove(*socket) // left by a killed predecessor
			listener, err := net.Listen("unix", *socket)
			if err != nil {
				log.Fatal(err)
			}
			go server.Serve(listener)
		}
		for readControl() == control {
			time.Sleep(100 * time.Millisecond)
		}
		server.Stop()
	}
}

func readControl() string {
	content, _ := os.ReadFile(*controlFile)
	return string(content)
}

func parse(control string) map[string]string {
	faults := map[string]string{}
	for _, line := range strings.Fields(control) {
		key, value, _ := strings.Cut(line, "=")
		faults[key] = value
	}
	return faults
}

type registrar struct {
	registerapi.UnimplementedRegistrationServer
	faults map[string]string
}

func (r registrar) GetInfo(ctx context.Context, _ *registerapi.InfoRequest) (*registerapi.PluginInfo, error) {
	delay, err := time.ParseDuration(cmp.Or(r.faults["delay"], "0"))
	if err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(delay):
	}
	return &registerapi.PluginInfo{
		Type:              cmp.Or(r.faults["type"], registerapi.CSIPlugin),
		Name:              cmp.Or(r.faults["name"], *driverName),
		Endpoint:          cmp.Or(r.faults["endpoint"], *endpoint),
		SupportedVersions: []string{cmp.Or(r.faults["version"], "1.0.0")},
	}, nil
}

func (registrar) NotifyRegistrationStatus(_ context.Context, status *registerapi.RegistrationStatus) (*registerapi.RegistrationStatusResponse, error) {
	log.Printf("registered=%t %s", status.PluginRegistered, status.Error)
	return &registerapi.RegistrationStatusResponse{}, nil
}
