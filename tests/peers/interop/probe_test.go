package interop

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"plugprobe/tests/peers/internal/harness"
)

// comparison is one command line for both `plugprobe probe` and the real grpc_health_probe.
type comparison struct {
	name string
	// exit is the real tool's, so that a case cannot drift from what it is meant to show.
	exit int
	args []string
}

func line(name string, exit int, args ...string) comparison {
	return comparison{name, exit, args}
}

// compare runs each line with both tools, and with plugprobe under the other's name. Outputs must be equal after tidy.
func compare(t *testing.T, tidy func(stderr string) string, lines ...comparison) {
	compareWith(t, harness.Plugprobe(t), tidy, lines...)
}

func compareWith(t *testing.T, plugprobe string, tidy func(stderr string) string, lines ...comparison) {
	alias := filepath.Join(t.TempDir(), "grpc_health_probe")
	harness.Must(t, os.Symlink(plugprobe, alias))
	for _, line := range lines {
		t.Run(line.name, func(t *testing.T) {
			t.Parallel()
			// The default second is too short on a loaded machine. A line's own time-outs come later, and win.
			args := append([]string{"-connect-timeout=1m", "-rpc-timeout=1m"}, line.args...)
			want := harness.Run(t, "grpc_health_probe", args...)
			if want.Exit != line.exit {
				t.Fatalf("%q: expected exit %d of the real tool, got %+v", line.args, line.exit, want)
			}
			want.Stderr = tidy(want.Stderr)
			for _, got := range []harness.Output{
				harness.Run(t, plugprobe, append([]string{"probe"}, args...)...),
				harness.Run(t, alias, args...),
			} {
				if got.Stderr = tidy(got.Stderr); got != want {
					t.Fatalf("%q\n got %#v\nwant %#v", line.args, got, want)
				}
			}
		})
	}
}

func unchanged(stderr string) string { return stderr }

func TestProbeAnswers(t *testing.T) {
	addr := "-addr=" + healthServer(t, "tcp", "127.0.0.1:0")
	node := newNode(t)
	node.startDRA()
	own := "-addr=" + node.serve("--explain", "csi:"+node.root+"/csi.sock").TCP

	lines := []comparison{
		line("serving", 0, addr),
		line("named service", 0, addr, "-service=up"),
		line("not serving", 4, addr, "-service=down"),
		line("status UNKNOWN", 4, addr, "-service=undecided"),
		line("status SERVICE_UNKNOWN", 4, addr, "-service=service-unknown"),
		line("status outside the enum", 4, addr, "-service=from-the-future"),
		line("unknown service", 3, addr, "-service=absent"),
		line("hung call", 3, addr, "-service=hang", "-rpc-timeout=250ms"),
		line("no health service", 3, "-addr="+serveGRPC(t, grpc.NewServer(), listen(t, "tcp", "127.0.0.1:0"))),
		line("headers", 3, addr, "-service=echo-headers",
			"-rpc-header=X-First:  a: b", "-rpc-header", "x-second:c", "-rpc-header=x-first: d"),
		line("binary headers", 3, addr, "-service=echo-binary",
			"-rpc-header=x-bin: a", "-rpc-header=x-bin:ab ", "-rpc-header=X-Bin: naïve?>>~\t\x01", "-rpc-header=x-bin:"),
		line("reserved headers", 0, addr, "-rpc-header=content-type: text/plain", "-rpc-header=te: gzip", "-rpc-header=grpc-encoding: br"),
		line("default user agent", 3, addr, "-service=echo-agent"),
		line("user agent", 3, addr, "-service=echo-agent", "-user-agent=mine/1.0"),
		line("plugprobe serving", 0, own, "-service", node.driver),
		line("plugprobe explaining", 3, own, "-service=csi"),
	}
	for code := 1; code <= 17; code++ {
		lines = append(lines, line(fmt.Sprint("error code ", code), 3, addr, fmt.Sprint("-service=code-", code)))
	}
	compare(t, unchanged, lines...)
}

func TestProbeAddresses(t *testing.T) {
	tcp := healthServer(t, "tcp", "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(tcp)
	socket := healthServer(t, "unix", filepath.Join(harness.ShortDir(t), "health.sock"))
	healthServer(t, "unix", "@"+socket)
	workingDir, err := os.Getwd()
	harness.Must(t, err)
	relative, err := filepath.Rel(workingDir, socket)
	harness.Must(t, err)

	lines := []comparison{
		line("port alone", 0, "-addr=:"+port),
		line("localhost", 0, "-addr=localhost:"+port),
		line("dns scheme", 0, "-addr=dns:///"+tcp),
		line("dns scheme with no slashes", 0, "-addr=dns:"+tcp),
		line("dns scheme with one slash", 0, "-addr=dns:/localhost:"+port),
		line("every IPv4 address", 0, "-addr=0.0.0.0:"+port),
		line("every IPv6 address, and an IPv4 server", 0, "-addr=[::]:"+port),
		line("IPv4 address in IPv6 form", 0, "-addr=[::ffff:127.0.0.1]:"+port),
		line("passthrough scheme", 0, "-addr=passthrough:///"+tcp),
		line("unix URL", 0, "-addr=unix://"+socket),
		line("unix path", 0, "-addr=unix:"+socket),
		line("relative unix path", 0, "-addr=unix:"+relative),
		line("abstract socket", 0, "-addr=unix-abstract:"+socket),
	}
	compare(t, unchanged, lines...)
}

func TestProbeOverIPv6(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		harness.Skip(t, "there is no IPv6 loopback")
	}
	listener.Close()
	compare(t, unchanged, line("IPv6", 0, "-addr="+healthServer(t, "tcp", "[::1]:0")))
}

func TestProbeConnectionFailures(t *testing.T) {
	web := listen(t, "tcp", "127.0.0.1:0")
	go http.Serve(web, http.NotFoundHandler())
	const brief = "-connect-timeout=250ms"
	compare(t, unchanged,
		line("refused", 2, brief, "-addr="+refusingPort(t)),
		line("silent", 2, brief, "-addr="+listen(t, "tcp", "127.0.0.1:0").Addr().String()),
		line("HTTP 1 server", 2, brief, "-addr="+web.Addr().String()),
		line("no socket", 2, brief, "-addr=unix://"+harness.ShortDir(t)+"/absent.sock"),
		line("fraction of seconds", 2, "-connect-timeout=1s50ms", "-addr="+refusingPort(t)),
	)
}

func TestProbeFlagSyntax(t *testing.T) {
	address := healthServer(t, "tcp", "127.0.0.1:0")
	addr := "-addr=" + address
	compare(t, unchanged,
		line("separate value", 4, "-addr", address, "-service", "down"),
		line("two dashes", 4, "--addr", address, "--service=down"),
		line("last repeat wins", 0, addr, "-service=down", "-service=up"),
		line("empty value", 0, addr, "-service=down", "-service="),
		line("value that looks like a flag", 3, addr, "-service", "-v"),
		line("stops at a word", 0, addr, "word", "-service=down"),
		line("stops at a lone dash", 0, addr, "-", "-service=down"),
		line("stops at two dashes", 0, addr, "--", "-service=down"),
		line("false booleans", 0, addr, "-v=false", "-tls=0", "-gzip=F", "-alts=False", "-spiffe=f", "-version=FALSE"),
		line("durations", 0, addr, "-rpc-timeout=1h2m3.5s4ms5us6µs7ns", "-connect-timeout=+.5h"),
		line("no address", 1),
		line("address after a word", 1, "word", addr),
		line("client key alone", 1, addr, "-tls-client-key=k"),
		line("CA without TLS", 1, addr, "-tls-ca-cert=c"),
		line("zero time-out", 1, addr, "-connect-timeout=0"),
		line("negative time-out", 1, addr, "-rpc-timeout=-1.5s"),
	)
}

// Each tool follows these lines with its own usage text.
func TestProbeFlagErrors(t *testing.T) {
	firstLine := func(stderr string) string { return strings.SplitAfter(stderr, "\n")[0] }
	compare(t, firstLine,
		line("unknown flag", 1, "-frobnicate"),
		line("unknown flag with a value", 1, "--frobnicate=1"),
		line("three dashes", 1, "---addr=x"),
		line("missing value", 1, "-addr"),
		line("duration with no unit", 1, "-rpc-timeout=5"),
		line("bad duration", 1, "-connect-timeout=soon"),
		line("bad boolean", 1, "-v=yes"),
		line("header with no colon", 1, "-rpc-header=plain"),
	)
}

func TestProbeVerbose(t *testing.T) {
	measured := regexp.MustCompile(`(took |connect=|rpc=)[\d.]+(ns|µs|ms|s)`)
	// The one line that plugprobe adds on purpose: the real tool never says why it cannot connect.
	cause := regexp.MustCompile(`(?m)^not connected yet: .*\n(timeout: )`)
	tidy := func(stderr string) string {
		return measured.ReplaceAllString(cause.ReplaceAllString(stderr, "$1"), "${1}TIME")
	}
	addr := "-addr=" + healthServer(t, "tcp", "127.0.0.1:0")
	compare(t, tidy,
		line("serving", 0, addr, "-v"),
		line("not serving", 4, addr, "-v=true", "-service=down", "-rpc-timeout=90.5s"),
		line("refused", 2, "-v", "-connect-timeout=250ms", "-addr="+refusingPort(t)),
	)
}

func TestProbeRefusesWhatItCannotDo(t *testing.T) {
	addr := "-addr=" + healthServer(t, "tcp", "127.0.0.1:0")
	for _, flag := range []string{"-tls", "-tls-no-verify", "-tls-ca-cert=ca.pem", "-tls-server-name=x", "-alts", "-spiffe", "-gzip"} {
		output := harness.Run(t, harness.Plugprobe(t), "probe", addr, flag)
		expectOutput(t, output, 1, `^$`)
		expectMatches(t, output.Stderr, `^error: .*`+strings.Split(flag, "=")[0]+`.*\n$`)
	}
}

// The differences that docs/migrating.md lists.
func TestProbeDifferences(t *testing.T) {
	tcp := healthServer(t, "tcp", "127.0.0.1:0")
	_, port, _ := net.SplitHostPort(tcp)
	socket := healthServer(t, "unix", filepath.Join(harness.ShortDir(t), "a b.sock"))
	for _, row := range []struct {
		flag           string
		realExit, exit int
	}{
		{"-addr=DNS:///" + tcp, 0, 2},
		{"-addr=[127.0.0.1]:" + port, 0, 2},
		{"-addr=unix://" + strings.ReplaceAll(socket, " ", "%20"), 0, 2},
		{"-rpc-header=a b: c", 3, 1},
		{"-rpc-header=upgrade: a", 0, 1},
		{"-rpc-header=a!: c", 3, 0},
	} {
		args := func(exit int) []string {
			limit := map[bool]string{false: "1m", true: "250ms"}[exit == 2]
			return []string{"-connect-timeout=" + limit, "-rpc-timeout=1m", "-addr=" + tcp, row.flag}
		}
		expectOutput(t, harness.Run(t, "grpc_health_probe", args(row.realExit)...), row.realExit)
		expectOutput(t, harness.Run(t, harness.Plugprobe(t), append([]string{"probe"}, args(row.exit)...)...), row.exit)
	}
}
