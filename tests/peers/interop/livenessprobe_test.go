package interop

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"plugprobe/tests/peers/internal/harness"
)

// csiDriver answers Probe as it is told to.
type csiDriver struct {
	csi.UnimplementedIdentityServer
	answer atomic.Value
	// allowance is the time that the last Probe had, or 0 with no deadline.
	allowance atomic.Int64
	hung      atomic.Int64
}

func (*csiDriver) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: "disk.example.com"}, nil
}

func (d *csiDriver) Probe(ctx context.Context, _ *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	d.allowance.Store(0)
	if deadline, ok := ctx.Deadline(); ok {
		d.allowance.Store(int64(time.Until(deadline)))
	}
	switch d.answer.Load() {
	case "unset":
		return &csi.ProbeResponse{}, nil
	case "not ready":
		return &csi.ProbeResponse{Ready: wrapperspb.Bool(false)}, nil
	case "error":
		return nil, status.Error(codes.FailedPrecondition, `100% "offline", code = 7`)
	case "hang":
		d.hung.Add(1)
		defer d.hung.Add(-1)
		<-ctx.Done()
		return nil, status.FromContextError(context.DeadlineExceeded).Err()
	}
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

func (d *csiDriver) serve(t *testing.T, network, address string) (*grpc.Server, string) {
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, d)
	return server, serveGRPC(t, server, listen(t, network, address))
}

func newCSIDriver(t *testing.T) (*csiDriver, *grpc.Server, string) {
	driver := &csiDriver{}
	server, socket := driver.serve(t, "unix", filepath.Join(harness.ShortDir(t), "csi.sock"))
	return driver, server, socket
}

// reservedPort is bound but not listening, so that only a server with SO_REUSEADDR that asks for it by number gets it.
func reservedPort(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	harness.Must(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	harness.Must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	harness.Must(t, syscall.Bind(socket, &syscall.SockaddrInet4{}))
	bound, err := syscall.Getsockname(socket)
	harness.Must(t, err)
	return fmt.Sprint(bound.(*syscall.SockaddrInet4).Port)
}

// sidecar is livenessprobe, or plugprobe in its place.
type sidecar struct {
	t *testing.T
	*harness.Process
	port, otherPort string
}

// startSidecar puts free ports in place of PORT and OTHER, and waits until each that is named is open.
func startSidecar(t *testing.T, program, flags string) sidecar {
	port, other := reservedPort(t), reservedPort(t)
	args := strings.Fields(strings.NewReplacer("PORT", port, "OTHER", other).Replace(flags))
	process := harness.Start(t, program, args...)
	for word, port := range map[string]string{"PORT": port, "OTHER": other} {
		harness.Eventually(t, "port "+port, func() bool {
			connection, err := net.Dial("tcp", "127.0.0.1:"+port)
			if err == nil {
				connection.Close()
			}
			return err == nil || !strings.Contains(flags, word)
		})
	}
	return sidecar{t, process, port, other}
}

// ask returns "STATUS BODY".
func (s sidecar) ask(method, port, path string) string {
	request, err := http.NewRequest(method, "http://127.0.0.1:"+port+path, nil)
	harness.Must(s.t, err)
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * harness.Patience}).Do(request)
	harness.Must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	harness.Must(s.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (s sidecar) expect(method, port, path, pattern string) {
	s.t.Helper()
	expectMatches(s.t, s.ask(method, port, path), pattern)
}

func (s sidecar) expectHealth(want string) {
	s.t.Helper()
	s.expect("GET", s.port, "/healthz", "^"+regexp.QuoteMeta(want)+"$")
}

// onBoth holds the real livenessprobe and plugprobe to the same test.
func onBoth(t *testing.T, name string, test func(t *testing.T, program string)) {
	for _, program := range []string{"livenessprobe", harness.Plugprobe(t)} {
		t.Run(name+"/"+filepath.Base(program), func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

const patient, notFound = " --probe-timeout=1m", "^404 404 page not found\n$"

func TestLivenessprobeAnswers(t *testing.T) {
	onBoth(t, "each answer", func(t *testing.T, program string) {
		driver, _, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket+patient)
		for answer, want := range map[string]string{
			"ready":     "200 ok",
			"unset":     "200 ok",
			"not ready": "500 driver responded but is not ready",
			"error":     `500 rpc error: code = FailedPrecondition desc = 100% "offline", code = 7`,
		} {
			driver.answer.Store(answer)
			probe.expectHealth(want)
		}
	})
	onBoth(t, "methods and paths", func(t *testing.T, program string) {
		_, _, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket+patient)
		for _, method := range []string{"OPTIONS", "POST", "DELETE"} {
			probe.expect(method, probe.port, "/healthz", "^200 ok$")
		}
		probe.expect("HEAD", probe.port, "/healthz", "^200 $")
		probe.expect("GET", probe.port, "/healthz?verbose", "^200 ok$")
		for _, path := range []string{"/", "/healthz/", "/readyz", "/metrics"} {
			probe.expect("GET", probe.port, path, notFound)
		}
	})
	onBoth(t, "default deadline", func(t *testing.T, program string) {
		driver, _, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket)
		harness.Eventually(t, "a pass", func() bool { return probe.ask("GET", probe.port, "/healthz") == "200 ok" })
		if allowance := time.Duration(driver.allowance.Load()); allowance <= 0 || allowance > 3*time.Second {
			t.Fatalf("Probe had %v", allowance)
		}
	})
	onBoth(t, "hung driver", func(t *testing.T, program string) {
		driver, _, socket := newCSIDriver(t)
		driver.answer.Store("hang")
		probe := startSidecar(t, program, "--health-port=PORT --probe-timeout=2s --csi-address="+socket)
		probe.expect("GET", probe.port, "/healthz", "^500 rpc error: code = DeadlineExceeded desc = ")
		harness.Eventually(t, "no call left in the driver", func() bool { return driver.hung.Load() == 0 })
	})
	onBoth(t, "dead driver", func(t *testing.T, program string) {
		_, server, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--health-port=PORT --probe-timeout=300ms --csi-address="+socket)
		stop(t, server, socket)
		probe.expectHealth("500 context deadline exceeded")
	})
	onBoth(t, "driver that returns within the time-out", func(t *testing.T, program string) {
		driver, server, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket+patient)
		stop(t, server, socket)
		// The request passes whichever comes first; the pause makes it likely to be the request.
		returned := make(chan struct{})
		defer func() { <-returned }()
		time.AfterFunc(300*time.Millisecond, func() {
			defer close(returned)
			driver.serve(t, "unix", socket)
		})
		probe.expectHealth("200 ok")
	})
	onBoth(t, "driver that drops connections as it goes", func(t *testing.T, program string) {
		socket := filepath.Join(harness.ShortDir(t), "csi.sock")
		server, listener := grpc.NewServer(), &droppingListener{Listener: listen(t, "unix", socket)}
		csi.RegisterIdentityServer(server, &csiDriver{})
		serveGRPC(t, server, listener)
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket+patient)
		// Any call is sent once more if its connection is lost, so one drop would prove nothing.
		listener.drops.Store(2)
		probe.expectHealth("200 ok")
		if listener.drops.Load() > 0 {
			t.Fatal("too few connections were dropped")
		}
	})
}

// stop waits for the socket to go: Stop leaves that to Serve, if Serve has yet to begin.
func stop(t *testing.T, server *grpc.Server, socket string) {
	server.Stop()
	harness.Eventually(t, "the end of "+socket, func() bool {
		_, err := os.Stat(socket)
		return err != nil
	})
}

type droppingListener struct {
	net.Listener
	drops atomic.Int64
}

func (l *droppingListener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	if err == nil && l.drops.Add(-1) >= 0 {
		connection.Close()
	}
	return connection, err
}

func TestLivenessprobeFlags(t *testing.T) {
	driver, _, socket := newCSIDriver(t)
	_, tcp := driver.serve(t, "tcp", "127.0.0.1:0")
	at := " --csi-address=" + socket
	for name, flags := range map[string]string{
		"one dash":        "-csi-address " + socket + " -health-port PORT",
		"unix URL":        "--csi-address=unix://" + socket + " --health-port=PORT",
		"unix path":       "--csi-address=unix:" + socket + " --health-port=PORT",
		"TCP":             "--csi-address=" + tcp + " --health-port=PORT",
		"dns scheme":      "--csi-address=dns:///" + tcp + " --health-port=PORT",
		"endpoint":        "--http-endpoint=:PORT" + at,
		"endpoint's host": "--http-endpoint=localhost:PORT --health-port=9808" + at,
		"last one wins":   "--health-port=1 --health-port=PORT" + at,
		"logging": "--v=5 --vmodule=main=2 --log-flush-frequency=1s --logging-format=text --automaxprocs=false " +
			"--log-text-split-stream=false --log-json-info-buffer-size=0 --health-port=PORT" + at,
		"verbosity first": "-v 2 --logging-format=json --automaxprocs --health-port=PORT" + at,
	} {
		onBoth(t, name, func(t *testing.T, program string) {
			startSidecar(t, program, flags+patient).expectHealth("200 ok")
		})
	}
	for flags, exit := range map[string]int{
		"--http-endpoint=:1 --health-port=2":      1,
		"--http-endpoint=:1 --metrics-address=:2": 1,
		"--logging-format=xml":                    1,
		"--probe-timeout=3":                       2,
		"--v=loud":                                2,
		"--frobnicate":                            2,
		"--health-port":                           2,
		"--help":                                  0,
	} {
		onBoth(t, flags, func(t *testing.T, program string) {
			if got := harness.Run(t, program, strings.Fields(at+" "+flags)...); got.Exit != exit || got.Stderr == "" {
				t.Fatalf("want exit %d and a message, got %+v", exit, got)
			}
		})
	}
}

func TestLivenessprobeMetrics(t *testing.T) {
	_, _, socket := newCSIDriver(t)
	onBoth(t, "own address and path", func(t *testing.T, program string) {
		probe := startSidecar(t, program, "--health-port=PORT --metrics-address=:OTHER --metrics-path=/m --csi-address="+socket)
		probe.expect("GET", probe.otherPort, "/m", `(?m)^process_start_time_seconds 1\.?\d{6}`)
		probe.expect("GET", probe.otherPort, "/metrics", notFound)
		probe.expect("GET", probe.otherPort, "/healthz", notFound)
		probe.expect("GET", probe.port, "/m", notFound)
	})

	// Help texts and measured times aside, the two pages are the same.
	measured := regexp.MustCompile(`(?m)^(# HELP \w+|process_\w+|\w+_sum\S+|\w+_bucket\S+le="\d\S+) .*`)
	scrape := func(program string) []string {
		driver, _, socket := newCSIDriver(t)
		probe := startSidecar(t, program, "--http-endpoint=:PORT --csi-address="+socket+patient)
		for _, answer := range []string{"ready", "not ready", "error", "ready"} {
			driver.answer.Store(answer)
			probe.ask("GET", probe.port, "/healthz")
		}
		page := strings.TrimPrefix(probe.ask("GET", probe.port, "/metrics"), "200 ")
		return slices.Sorted(strings.Lines(measured.ReplaceAllString(page, "$1")))
	}
	if got, want := scrape(harness.Plugprobe(t)), scrape("livenessprobe"); !slices.Equal(got, want) {
		t.Fatalf("got\n%s\nwant\n%s", got, want)
	}
}

// What plugprobe does on purpose in another way, as docs/migrating.md lists.
func TestLivenessprobeDifferences(t *testing.T) {
	alias := filepath.Join(t.TempDir(), "livenessprobe")
	harness.Must(t, os.Symlink(harness.Plugprobe(t), alias))
	absent := filepath.Join(harness.ShortDir(t), "csi.sock")
	probe := startSidecar(t, alias, "--health-port=PORT --probe-timeout=200ms --csi-address="+absent)
	probe.expectHealth("500 context deadline exceeded")
	probe.WaitForLog("missing: .*" + absent)
	if exit := probe.Stop(syscall.SIGTERM); exit != 0 {
		t.Fatalf("exit %d on SIGTERM", exit)
	}

	_, _, socket := newCSIDriver(t)
	for program, status := range map[string]string{"livenessprobe": "^200 ok$", alias: notFound} {
		probe := startSidecar(t, program, "--health-port=PORT --csi-address="+socket+patient)
		probe.expect("GET", probe.port, "//healthz", status)
	}

	taken := []string{"--csi-address=" + socket, "--http-endpoint=" + listen(t, "tcp", "127.0.0.1:0").Addr().String()}
	expectOutput(t, harness.Run(t, "livenessprobe", taken...), 0, `^$`)
	expectOutput(t, harness.Run(t, alias, taken...), 1, `^$`)
}
