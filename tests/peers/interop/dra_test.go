package interop

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"plugprobe/tests/peers/internal/harness"
)

// Each caller has a node to itself, so that its check is the very first after each change.
func TestVerdictFollowsThePlugin(t *testing.T) {
	forEachCaller(t, func(t *testing.T, caller caller) {
		node := newNode(t)
		server := node.serve()
		caller.expect(t, server, "", notServing("missing"))

		plugin := node.startDRA()
		caller.expect(t, server, "", serving)
		plugin.Stop(syscall.SIGKILL)
		caller.expect(t, server, "liveness", notServing("refused"))
		plugin = node.startDRA()
		caller.expect(t, server, "liveness", serving)

		// No check falls into this outage, so the next one meets dead connections.
		plugin.Stop(syscall.SIGKILL)
		plugin = node.startDRA()
		caller.expect(t, server, "readiness", serving)

		for _, socket := range []string{node.serviceSocket(), node.registrationSocket()} {
			harness.Must(t, os.Remove(socket))
			caller.expect(t, server, node.driver, notServing("missing"))
			// The old process lives on, and must no longer be the one that is asked.
			plugin = node.startDRA()
			caller.expect(t, server, node.driver, serving)
			plugin.expectOnlyCalled(getInfo, prepareV1)
		}

		plugin.Stop(syscall.SIGTERM)
		caller.expect(t, server, "", notServing("missing"))
	})
}

func TestEveryLoneCheckMakesBothCalls(t *testing.T) {
	node := newNode(t)
	plugin, server := node.startDRA(), node.serve()
	plugin.expectOnlyCalled()
	for index, caller := range allCallers() {
		caller.expect(t, server, "", serving)
		if started := plugin.counts().Started; started[getInfo] != index+1 || started[prepareV1] != index+1 {
			t.Fatalf("after %d checks the plugin has had %v", index+1, started)
		}
	}
}

func TestErrorsReachEveryCaller(t *testing.T) {
	node := newNode(t)
	node.startDRA("-prepare", "fail")
	const reason = `rpc-error: .*NodePrepareResources.*the device is on fire`
	expectFromAll(t, node.serve(), "", answer{"NOT_SERVING", reason})
	expectFromAll(t, node.serve("--explain"), "", answer{"Unavailable", reason})
	expectFromAll(t, node.serve(), "no-such-check", answer{"NotFound", "^unknown service$"})
}

func TestSlowPrepareIsBusyWithOneCallOutstanding(t *testing.T) {
	const timeout = 4 * time.Second
	forEachCaller(t, func(t *testing.T, caller caller) {
		node := newNode(t)
		plugin, server := node.startDRA(), node.serve()
		node.setPrepare("hang")

		// An answer that is not DeadlineExceeded came before the caller's deadline. It leaves only
		// 400 ms before that, so a stalled machine may lose one. A wrong verdict fails at once.
		asks := 0
		for answered := 0; answered < 2; asks++ {
			if got, err := caller.try(t, timeout, server, "", notServing("busy")); err == nil {
				answered++
			} else if strings.HasSuffix(got.status, "SERVING") || asks-answered == 3 {
				t.Fatal(err)
			}
		}
		if started := plugin.counts().Started; started[getInfo] != asks || started[prepareV1] != 1 {
			t.Fatalf("want GetInfo for each of %d checks and a single Prepare, got %v", asks, started)
		}

		node.setPrepare("ok")
		caller.expect(t, server, "", serving)
		if most := plugin.counts().MostRunning["NodePrepareResources"]; most != 1 {
			t.Fatalf("%d Prepare calls were outstanding at once", most)
		}
	})
}

func TestPrepareThatIsSlowButInTimePasses(t *testing.T) {
	node := newNode(t)
	node.startDRA("-prepare", "300ms")
	expectFromAll(t, node.serve(), "", serving)
}

func TestEachAPIVersion(t *testing.T) {
	for name, version := range map[string]struct {
		start   func(*node) *plugin
		prepare string
	}{
		"both":     {func(n *node) *plugin { return n.startDRA() }, prepareV1},
		"v1":       {func(n *node) *plugin { return n.startDRA("-api", "v1") }, prepareV1},
		"v1beta1":  {func(n *node) *plugin { return n.startDRA("-api", "v1beta1") }, prepareV1beta1},
		"v1alpha4": {func(n *node) *plugin { return n.startLegacyDRA("v1alpha3.NodeService") }, prepareAlpha},
		"v1alpha3": {func(n *node) *plugin { return n.startLegacyDRA("1.0.0") }, prepareAlpha},
	} {
		t.Run(name, func(t *testing.T) {
			node := newNode(t)
			plugin := version.start(node)
			expectFromAll(t, node.serve(), "", serving)
			plugin.expectOnlyCalled(getInfo, version.prepare)
		})
	}
}

func TestAPIVersionIsChosenAfreshAfterARestart(t *testing.T) {
	node := newNode(t)
	server := node.serve()
	for _, api := range []string{"v1beta1", "v1", "v1beta1"} {
		plugin := node.startDRA("-api", api)
		kubeletCaller.expect(t, server, "", serving)
		plugin.Stop(syscall.SIGKILL)
	}

	plugin := node.startLegacyDRA("v9.DRAPlugin")
	kubeletCaller.expect(t, server, "", answer{"NOT_SERVING", `mismatch: .*v9\.DRAPlugin`})
	plugin.expectOnlyCalled(getInfo)
}

func TestRollingUpdate(t *testing.T) {
	const (
		driver = "compute-domain.gpu.example.com"
		oldUID = "11111111-2222-3333-4444-555555555555"
		newUID = "99999999-8888-7777-6666-555555555555"
	)
	// The helper takes the first form of name whose path fits a socket address, so the directory's length picks the form.
	for name, form := range map[string]struct {
		registryLength int
		socket         string
	}{
		"plain":       {25, `/` + driver + `-` + oldUID + `-reg\.sock$`},
		"hashed UID":  {45, `/` + driver + `-[\w-]{11}-reg\.sock$`},
		"hashed name": {65, `/dra-[\w-]{22}-reg\.sock$`},
	} {
		t.Run(name, func(t *testing.T) {
			node := newNode(t)
			node.driver = driver
			node.registry = filepath.Join(node.root, strings.Repeat("r", form.registryLength-len(node.root)-1))
			oldSidecar, newSidecar, anyPod := node.serve("--pod-uid", oldUID), node.serve("--pod-uid", newUID), node.serve()

			oldPlugin := node.startDRA("-pod-uid", oldUID)
			sockets, _ := filepath.Glob(filepath.Join(node.registry, "*"))
			expectMatches(t, strings.Join(sockets, " "), form.socket)
			expectFromAll(t, newSidecar, "", answer{"NOT_SERVING", `(missing|mismatch): `})
			expectPrepareCalls(t, oldPlugin, 0)
			kubeletCaller.expect(t, oldSidecar, "", serving)
			kubeletCaller.expect(t, anyPod, "", serving)

			newPlugin := node.startDRA("-pod-uid", newUID)
			kubeletCaller.expect(t, newSidecar, "", serving)
			kubeletCaller.expect(t, oldSidecar, "", serving)
			expectPrepareCalls(t, oldPlugin, 3)
			expectPrepareCalls(t, newPlugin, 1)

			// A killed pod leaves its sockets behind.
			oldPlugin.Stop(syscall.SIGKILL)
			kubeletCaller.expect(t, anyPod, "", serving)
			expectFromAll(t, oldSidecar, "", notServing("refused"))
			expectFromAll(t, newSidecar, "", serving)
			newPlugin.expectOnlyCalled(getInfo, prepareV1)
		})
	}
}

func expectPrepareCalls(t *testing.T, plugin *plugin, want int) {
	t.Helper()
	if got := plugin.counts().Of("NodePrepareResources"); got != want {
		t.Fatalf("the plugin has had %d Prepare calls, want %d", got, want)
	}
}
