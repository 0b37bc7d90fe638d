// Package twocalls makes the two calls of a DRA health check with grpc-go, on connections that it keeps.
package twocalls

import (
	"context"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Client talks to one plugin.
type Client struct {
	registration registerapi.RegistrationClient
	dra          drapb.DRAPluginClient
}

// New returns a client for the plugin's usual sockets. It connects on first use.
func New(kubeletRoot, driverName string) (*Client, error) {
	plaintext := grpc.WithTransportCredentials(insecure.NewCredentials())
	registration, err := grpc.NewClient("unix:"+filepath.Join(kubeletRoot, "plugins_registry", driverName+"-reg.sock"), plaintext)
	if err != nil {
		return nil, err
	}
	dra, err := grpc.NewClient("unix:"+filepath.Join(kubeletRoot, "plugins", driverName, "dra.sock"), plaintext)
	if err != nil {
		return nil, err
	}
	return &Client{registerapi.NewRegistrationClient(registration), drapb.NewDRAPluginClient(dra)}, nil
}

// Check calls GetInfo and then an empty NodePrepareResources.
func (c *Client) Check(ctx context.Context) error {
	if _, err := c.registration.GetInfo(ctx, &registerapi.InfoRequest{}); err != nil {
		return err
	}
	_, err := c.dra.NodePrepareResources(ctx, &drapb.NodePrepareResourcesRequest{})
	return err
}
