// Command kubelet-client makes health checks as the kubelet does and prints their times as JSON.
// It exits 1 at the first answer that is not SERVING.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"plugprobe/tests/peers/internal/kubelet"
	"plugprobe/tests/peers/internal/twocalls"
)

var (
	address     = flag.String("addr", "", "health server, as HOST:PORT or unix:PATH")
	service     = flag.String("service", "liveness", "service name to ask for")
	timeout     = flag.Duration("timeout", 10*time.Second, "deadline of one check")
	count       = flag.Int("count", 1, "checks to make in all")
	callers     = flag.Int("callers", 1, "callers that share those checks")
	keep        = flag.Bool("keep-connection", false, "give each caller one connection for all its checks")
	kubeletRoot = flag.String("kubelet-root", "", "with no -addr: make the two calls on the plugin under this directory")
	driverName  = flag.String("driver-name", "gpu.example.com", "with -kubelet-root: name of the driver")
)

func main() {
	flag.Parse()
	if (*address == "") == (*kubeletRoot == "") {
		log.Fatal("give either -addr or -kubelet-root")
	}
	checks := make([]func() error, *callers)
	for index := range checks {
		check, err := newCaller()
		if err != nil {
			log.Fatal(err)
		}
		checks[index] = check
	}

	latencies := make([]float64, *count)
	var taken atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for _, check := range checks {
		running.Go(func() {
			for turn := taken.Add(1); turn <= int64(*count); turn = taken.Add(1) {
				asked := time.Now()
				if err := check(); err != nil {
					log.Fatalf("check %d: %v", turn, err)
				}
				latencies[turn-1] = time.Since(asked).Seconds()
			}
		})
	}
	running.Wait()

	report := map[string]any{"seconds": time.Since(start).Seconds(), "latencies": latencies}
	if err := json.NewEncoder(os.Stdout).Encode(report); err != nil {
		log.Fatal(err)
	}
}

// newCaller returns a function that makes one check.
func newCaller() (func() error, error) {
	switch {
	case *kubeletRoot != "":
		plugin, err := twocalls.New(*kubeletRoot, *driverName)
		return withDeadline(plugin.Check), err
	case *keep:
		ctx, cancel := context.WithTimeout(context.Background(), *timeout)
		defer cancel()
		// The kubelet never keeps a connection, so these callers do not go by its name.
		conn, err := kubelet.Dial(ctx, *address, grpc.WithUserAgent("kubelet-client"))
		client := healthpb.NewHealthClient(conn)
		return withDeadline(func(ctx context.Context) error {
			return serving(client.Check(ctx, &healthpb.HealthCheckRequest{Service: *service}))
		}), err
	default:
		return func() error { return serving(kubelet.Probe(*address, *service, *timeout)) }, nil
	}
}

func withDeadline(check func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), *timeout)
		defer cancel()
		return check(ctx)
	}
}

func serving(response *healthpb.HealthCheckResponse, err error) error {
	if err == nil && response.Status != healthpb.HealthCheckResponse_SERVING {
		return fmt.Errorf("the server says %s", response.Status)
	}
	return err
}
