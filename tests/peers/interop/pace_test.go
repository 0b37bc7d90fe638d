package interop

import (
	"context"
	"sync"
	"syscall"
	"testing"
	"time"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"plugprobe/tests/peers/internal/harness"
	"plugprobe/tests/peers/internal/kubelet"
)

// Longer than a connection to a plugin is used.
const rest = 1100 * time.Millisecond

func TestTheFirstCheckAfterARestFollowsThePlugin(t *testing.T) {
	node := newNode(t)
	plugin, server := node.startDRA(), node.serve()
	for _, step := range []struct {
		change func()
		want   answer
	}{
		{func() {}, serving},
		{func() { node.setPrepare("fail") }, notServing("rpc-error")},
		{func() { plugin.Stop(syscall.SIGKILL) }, notServing("refused")},
	} {
		node.setPrepare("ok")
		kubeletCaller.expect(t, server, "", serving)
		kubeletCaller.expect(t, server, "", serving)
		time.Sleep(rest)
		step.change()
		kubeletCaller.expect(t, server, "", step.want)
	}
}

// plugprobe ends a probe's connection with the answer, while grpc-go still has things to send.
func TestNoProbeIsLostToTheEndOfItsConnection(t *testing.T) {
	node := newNode(t)
	node.startDRA()
	server := node.serve()
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Patience)
	defer cancel()

	var callers sync.WaitGroup
	repeat := func(check func() (*healthpb.HealthCheckResponse, error)) {
		callers.Go(func() {
			for range 100 {
				if response, err := check(); response.GetStatus() != healthpb.HealthCheckResponse_SERVING {
					t.Error(response, err)
					return
				}
			}
		})
	}
	for _, address := range []string{server.TCP, server.Unix} {
		for range 3 {
			repeat(func() (*healthpb.HealthCheckResponse, error) { return kubelet.Probe(address, "", harness.Patience) })
		}
		// A client that only goes by the kubelet's name, and asks again.
		conn, err := kubelet.Dial(ctx, address)
		harness.Must(t, err)
		defer conn.Close()
		repeat(func() (*healthpb.HealthCheckResponse, error) {
			return healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
		})
	}
	callers.Wait()
}
