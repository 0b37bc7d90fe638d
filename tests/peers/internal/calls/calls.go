// Package calls counts the gRPC calls that a peer receives and hands the counts to other processes.
package calls

import (
	"context"
	"encoding/json"
	"maps"
	"net"
	"os"
	"path"
	"sync"

	"google.golang.org/grpc"
)

// Counts is what a peer has received since it started.
type Counts struct {
	// Started is keyed by full method name, such as /pluginregistration.Registration/GetInfo.
	Started map[string]int `json:"started"`
	// Running holds the calls whose handlers have not returned, by bare method name.
	Running map[string]int `json:"running"`
	// MostRunning is the highest value that Running has had.
	MostRunning map[string]int `json:"most_running"`
}

// Of returns the calls of a bare method name, over all API versions.
func (c Counts) Of(method string) int {
	total := 0
	for name, count := range c.Started {
		if path.Base(name) == method {
			total += count
		}
	}
	return total
}

// Counter keeps the Counts of one process.
type Counter struct {
	mutex  sync.Mutex
	counts Counts
}

// Publish returns a Counter whose counts are written as JSON to whoever connects to socket.
// With an empty socket they are kept but not published.
func Publish(socket string) (*Counter, error) {
	counter := &Counter{counts: Counts{map[string]int{}, map[string]int{}, map[string]int{}}}
	if socket == "" {
		return counter, nil
	}
	_ = os.Remove(socket) // left by a killed predecessor
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = json.NewEncoder(conn).Encode(counter.snapshot())
			conn.Close()
		}
	}()
	return counter, nil
}

// Read fetches the counts that another process publishes on socket.
func Read(socket string) (Counts, error) {
	var counts Counts
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return counts, err
	}
	defer conn.Close()
	err = json.NewDecoder(conn).Decode(&counts)
	return counts, err
}

// Unary is a grpc.UnaryServerInterceptor that counts.
func (c *Counter) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	defer c.enter(info.FullMethod)()
	return handle(ctx, request)
}

// Stream is a grpc.StreamServerInterceptor that counts.
func (c *Counter) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	defer c.enter(info.FullMethod)()
	return handle(server, stream)
}

func (c *Counter) enter(fullMethod string) (leave func()) {
	method := path.Base(fullMethod)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.counts.Started[fullMethod]++
	c.counts.Running[method]++
	c.counts.MostRunning[method] = max(c.counts.MostRunning[method], c.counts.Running[method])
	return func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.counts.Running[method]--
	}
}

func (c *Counter) snapshot() Counts {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return Counts{maps.Clone(c.counts.Started), maps.Clone(c.counts.Running), maps.Clone(c.counts.MostRunning)}
}
