// Command many-dra-plugins serves any number of healthy DRA plugins, each on its own two sockets, for the benchmark.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	draapi "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

type plugin struct {
	registerapi.UnimplementedRegistrationServer
	draapi.UnimplementedDRAPluginServer
	info *registerapi.PluginInfo
}

func (p *plugin) GetInfo(context.Context, *registerapi.InfoRequest) (*registerapi.PluginInfo, error) {
	return p.info, nil
}

func (*plugin) NodePrepareResources(context.Context, *draapi.NodePrepareResourcesRequest) (*draapi.NodePrepareResourcesResponse, error) {
	return &draapi.NodePrepareResourcesResponse{}, nil
}

func main() {
	root := flag.String("kubelet-root", "", "parent of plugins and plugins_registry")
	count := flag.Int("count", 1, "how many plugins; they are named p0.example.com and so on")
	flag.Parse()

	for number := range *count {
		name := fmt.Sprintf("p%d.example.com", number)
		endpoint := filepath.Join(*root, "plugins", name, "dra.sock")
		one := &plugin{info: &registerapi.PluginInfo{
			Type: registerapi.DRAPlugin, Name: name, Endpoint: endpoint, SupportedVersions: []string{draapi.DRAPluginService},
		}}
		server := grpc.NewServer()
		registerapi.RegisterRegistrationServer(server, one)
		draapi.RegisterDRAPluginServer(server, one)
		serve(server, endpoint)
		serve(server, filepath.Join(*root, "plugins_registry", name+"-reg.sock"))
	}
	log.Print("ready")
	select {}
}

func serve(server *grpc.Server, path string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(server.Serve(listener)) }()
}
