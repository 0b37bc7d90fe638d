package interop

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"plugprobe/tests/peers/internal/calls"
	"plugprobe/tests/peers/internal/harness"
)

const (
	getInfo        = "/pluginregistration.Registration/GetInfo"
	prepareV1      = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources"
	prepareV1beta1 = "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodePrepareResources"
	prepareAlpha   = "/v1alpha3.Node/NodePrepareResources"
)

// node is a kubelet's directories, and the DRA driver that a test is about.
type node struct {
	t                      *testing.T
	root, registry, driver string
}

func newNode(t *testing.T) *node {
	root := harness.ShortDir(t)
	// The kubelet makes it. Without it, plugprobe takes its own mounts to be at fault.
	registry := filepath.Join(root, "plugins_registry")
	harness.Must(t, os.Mkdir(registry, 0o755))
	return &node{t, root, registry, "gpu.example.com"}
}

func (n *node) registrationSocket() string {
	return filepath.Join(n.registry, n.driver+"-reg.sock")
}

func (n *node) serviceSocket() string {
	return filepath.Join(n.root, "plugins", n.driver, "dra.sock")
}

func (n *node) serve(args ...string) *harness.Server {
	return harness.Serve(n.t, append(args, "dra:"+n.driver, "--kubelet-root", n.root,
		"--kubelet-registrar-directory-path", n.registry, "--timeout", harness.Patience.String())...)
}

func (n *node) startDRA(args ...string) *plugin {
	return startPlugin(n.t, "dra-plugin", append([]string{"-kubelet-root", n.root, "-registry-dir", n.registry,
		"-driver-name", n.driver, "-control-file", filepath.Join(n.root, "control")}, args...)...)
}

func (n *node) startLegacyDRA(advertised string) *plugin {
	return startPlugin(n.t, "legacy-dra-plugin", "-driver-name", n.driver, "-advertise", advertised,
		"-socket", n.serviceSocket(), "-registration-socket", n.registrationSocket())
}

// setPrepare changes what Prepare does in the node's DRA plugins, for calls in flight too.
func (n *node) setPrepare(mode string) {
	draft := filepath.Join(n.root, "control.new")
	harness.Must(n.t, os.WriteFile(draft, []byte(mode), 0o644))
	harness.Must(n.t, os.Rename(draft, filepath.Join(n.root, "control")))
}

// plugin is one of the programs in cmd/, listening.
type plugin struct {
	*harness.Process
	t            *testing.T
	countsSocket string
}

func startPlugin(t *testing.T, program string, args ...string) *plugin {
	socket := filepath.Join(harness.ShortDir(t), "counts.sock")
	process := harness.Start(t, program, append(args, "-counts-socket", socket)...)
	process.WaitForLog("ready\n")
	return &plugin{process, t, socket}
}

func (p *plugin) counts() calls.Counts {
	counts, err := calls.Read(p.countsSocket)
	harness.Must(p.t, err)
	return counts
}

// expectOnlyCalled fails unless the plugin has been asked for these methods and no other, as the rest have side effects.
func (p *plugin) expectOnlyCalled(methods ...string) {
	p.t.Helper()
	slices.Sort(methods)
	if called := slices.Sorted(maps.Keys(p.counts().Started)); !slices.Equal(called, methods) {
		p.t.Fatalf("the plugin was asked for %v, want %v", called, methods)
	}
}

func expectOutput(t *testing.T, output harness.Output, exit int, stdoutPatterns ...string) {
	t.Helper()
	if output.Exit != exit {
		t.Fatalf("want exit %d, got %+v", exit, output)
	}
	expectMatches(t, output.Stdout, stdoutPatterns...)
}

func expectMatches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %q in:\n%s", pattern, text)
		}
	}
}
