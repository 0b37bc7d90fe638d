// Package interop tests the plugprobe binary between real plugins and other people's clients.
package interop

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"plugprobe/tests/peers/internal/harness"
	"plugprobe/tests/peers/internal/kubelet"
)

// answer is a serving status with the reason from the trailer, or an error's code with its message.
type answer struct {
	status, reason string
}

var serving = answer{status: "SERVING"}

// notServing expects a reason with this code, after the check's name or alone.
func notServing(code string) answer {
	return answer{"NOT_SERVING", `(^|: )` + code + `: \S`}
}

// caller is one client on one transport.
type caller struct {
	name          string
	ask           func(t *testing.T, address, service string, timeout time.Duration) answer
	showsTrailers bool
	overUnix      bool
}

var kubeletCaller = caller{name: "kubelet", ask: askAsKubelet, showsTrailers: true}

func allCallers() (all []caller) {
	for _, overTCP := range []caller{
		kubeletCaller,
		{name: "grpc_health_probe", ask: askHealthProbe},
		{name: "grpcurl", ask: askGrpcurl, showsTrailers: true},
		{name: "grpcio", ask: askGrpcio, showsTrailers: true},
	} {
		overUnix := overTCP
		overUnix.name, overUnix.overUnix = overTCP.name+"-unix", true
		all = append(all, overTCP, overUnix)
	}
	return all
}

// forEachCaller runs test for all callers side by side, and returns when all are done. They mostly wait, and
// t.Parallel would run only one for each core.
func forEachCaller(t *testing.T, test func(*testing.T, caller)) {
	var running sync.WaitGroup
	for _, caller := range allCallers() {
		running.Go(func() { t.Run(caller.name, func(t *testing.T) { test(t, caller) }) })
	}
	running.Wait()
}

func expectFromAll(t *testing.T, server *harness.Server, service string, want answer) {
	forEachCaller(t, func(t *testing.T, caller caller) { caller.expect(t, server, service, want) })
}

// expect asks once, with no retry. The reason of want is a pattern.
func (c caller) expect(t *testing.T, server *harness.Server, service string, want answer) {
	t.Helper()
	if _, err := c.try(t, harness.Patience, server, service, want); err != nil {
		t.Fatal(err)
	}
}

func (c caller) try(t *testing.T, timeout time.Duration, server *harness.Server, service string, want answer) (answer, error) {
	address := server.TCP
	if c.overUnix {
		address = server.Unix
	}
	if want.status == "NOT_SERVING" && !c.showsTrailers {
		want.reason = ""
	}
	got := c.ask(t, address, service, timeout)
	if got.status != want.status || !regexp.MustCompile(want.reason).MatchString(got.reason) {
		return got, fmt.Errorf("%s asked for %q and got %q, want %q", c.name, service, got, want)
	}
	return got, nil
}

func askAsKubelet(_ *testing.T, address, service string, timeout time.Duration) answer {
	var trailer metadata.MD
	response, err := kubelet.Probe(address, service, timeout, grpc.Trailer(&trailer))
	if err != nil {
		return answer{status.Code(err).String(), status.Convert(err).Message()}
	}
	return answer{response.Status.String(), strings.Join(trailer.Get("plugprobe-reason"), "\n")}
}

func askHealthProbe(t *testing.T, address, service string, timeout time.Duration) answer {
	output := harness.Run(t, "grpc_health_probe", "-addr", address, "-service", service,
		"-connect-timeout", harness.Patience.String(), "-rpc-timeout", timeout.String())
	return parseAnswer(output.Stderr,
		`^status: (\w+)()\n$`,
		`^service unhealthy \(responded with "(\w+)"\)()\n$`,
		`code = (\w+) desc = (.*)`)
}

func askGrpcurl(t *testing.T, address, service string, timeout time.Duration) answer {
	output := grpcurl(t, "-v", "-max-time", fmt.Sprint(timeout.Seconds()), "-d", fmt.Sprintf(`{"service": %q}`, service),
		address, "grpc.health.v1.Health/Check")
	return parseAnswer(output.Stdout+output.Stderr,
		`"status": "(\w+)"\s+}\s+Response trailers received:\n(?:plugprobe-reason: (.*))?`,
		`Code: (\w+)\s+Message: (.*)`)
}

func askGrpcio(t *testing.T, address, service string, timeout time.Duration) answer {
	output := harness.Run(t, "python3", "grpcio_check.py", address, service, fmt.Sprint(timeout.Seconds()))
	return parseAnswer(output.Stdout+output.Stderr, `^(\w+)\n(.*)\n`)
}

func grpcurl(t *testing.T, args ...string) harness.Output {
	return harness.Run(t, "grpcurl", append([]string{"-plaintext", "-connect-timeout", fmt.Sprint(harness.Patience.Seconds())}, args...)...)
}

// parseAnswer takes the status and the reason from the two groups of the first pattern that matches.
func parseAnswer(output string, patterns ...string) answer {
	for _, pattern := range patterns {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(output); match != nil {
			return answer{match[1], match[2]}
		}
	}
	return answer{"no answer", output}
}
