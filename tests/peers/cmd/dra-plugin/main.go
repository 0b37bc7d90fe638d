// Command dra-plugin is a DRA driver on the Kubernetes helper, with switches for the faults that a probe must see.
//
// It needs no API server unless -node-name is given. It logs "ready" once both sockets listen.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"plugprobe/tests/peers/internal/calls"
)

var (
	driverName   = flag.String("driver-name", "gpu.example.com", "name of the driver")
	kubeletRoot  = flag.String("kubelet-root", "/var/lib/kubelet", "parent of the two directories")
	registryDir  = flag.String("registry-dir", "", "directory of the registration socket (default ROOT/plugins_registry)")
	pluginsDir   = flag.String("plugins-dir", "", "parent of the driver's own directory (default ROOT/plugins)")
	podUID       = flag.String("pod-uid", "", "turn on rolling updates, with sockets named after this UID")
	apis         = flag.String("api", "v1,v1beta1", "DRA API versions to serve")
	prepare      = flag.String("prepare", "ok", "what Prepare does: ok, fail, hang, or a duration that it takes")
	controlFile  = flag.String("control-file", "", "while this file exists its content overrides -prepare, for running calls too")
	countsSocket = flag.String("counts-socket", "", "unix socket that gives each client the call counts as JSON")
	nodeName     = flag.String("node-name", "", "use the pod's API server and publish devices for this node")
	devices      = flag.Int("devices", 4, "devices to publish")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	options, err := helperOptions()
	if err != nil {
		return err
	}
	helper, err := kubeletplugin.Start(ctx, &driver{stopping: ctx.Done()}, options...)
	if err != nil {
		return err
	}
	defer helper.Stop()

	if *nodeName != "" {
		if err := helper.PublishResources(ctx, resources()); err != nil {
			return err
		}
	}
	log.Print("ready")
	<-ctx.Done()
	return nil
}

func helperOptions() ([]kubeletplugin.Option, error) {
	if *registryDir == "" {
		*registryDir = filepath.Join(*kubeletRoot, "plugins_registry")
	}
	if *pluginsDir == "" {
		*pluginsDir = filepath.Join(*kubeletRoot, "plugins")
	}
	dataDir := filepath.Join(*pluginsDir, *driverName)
	if err := errors.Join(os.MkdirAll(*registryDir, 0o755), os.MkdirAll(dataDir, 0o755)); err != nil {
		return nil, err
	}
	client, err := kubeClient()
	if err != nil {
		return nil, fmt.Errorf("API client: %w", err)
	}
	counter, err := calls.Publish(*countsSocket)
	if err != nil {
		return nil, err
	}
	versions := strings.Split(*apis, ",")
	return []kubeletplugin.Option{
		kubeletplugin.DriverName(*driverName),
		kubeletplugin.NodeName(*nodeName),
		kubeletplugin.KubeClient(client),
		kubeletplugin.RegistrarDirectoryPath(*registryDir),
		kubeletplugin.PluginDataDirectoryPath(dataDir),
		kubeletplugin.RollingUpdate(types.UID(*podUID)),
		kubeletplugin.NodeV1(slices.Contains(versions, "v1")),
		kubeletplugin.NodeV1beta1(slices.Contains(versions, "v1beta1")),
		kubeletplugin.GRPCInterceptor(counter.Unary),
		kubeletplugin.GRPCStreamInterceptor(counter.Stream),
	}, nil
}

// kubeClient returns the pod's client, or outside a cluster one that can reach nothing: the helper insists on having one.
func kubeClient() (kubernetes.Interface, error) {
	if *nodeName == "" {
		return kubernetes.NewForConfig(&rest.Config{Dial: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("no API server without -node-name")
		}})
	}
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}
