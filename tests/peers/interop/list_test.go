package interop

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"plugprobe/tests/peers/internal/harness"
)

func TestListJudgesEveryRegisteredPlugin(t *testing.T) {
	node := newNode(t)
	register := func(program, name string, args ...string) *plugin {
		return startPlugin(t, program, append(args, "-socket", filepath.Join(node.root, "plugins", name, "plugin.sock"),
			"-registration-socket", filepath.Join(node.registry, name+"-reg.sock"))...)
	}
	dra := node.startDRA()
	node.startDRA("-driver-name", "broken.example.com", "-prepare", "fail")
	node.startDRA("-driver-name", "dead.example.com").Stop(syscall.SIGKILL)
	csi := register("csi-plugin", "disk.example.com")
	register("csi-plugin", "cold.example.com", "-driver-name", "cold.example.com", "-probe", "not-ready")
	register("device-plugin", "widget")
	list := func(args ...string) harness.Output {
		return harness.Run(t, harness.Plugprobe(t), append([]string{"list", "--kubelet-root", node.root, "--timeout", "1m"}, args...)...)
	}

	// A plugin's details are indented under its row.
	const details = `(\n  .*)*`
	expectOutput(t, list(), 0,
		`(?m)^gpu.example.com +DRAPlugin +\S+ +SERVING\n  socket +`+node.registrationSocket()+
			`\n  endpoint `+node.serviceSocket()+`\n  versions v1.DRAPlugin, v1beta1.DRAPlugin`,
		`(?m)^broken.example.com +DRAPlugin +\S+ +NOT_SERVING`+details+`\n  reason +rpc-error: .*`+details+`fire$`,
		`(?m)^dead.example.com +- +\S+ +NOT_SERVING \(stale\)`+details+`\n  reason +refused: `,
		`(?m)^disk.example.com +CSIPlugin +\S+ +SERVING`+details+`\n  versions 1.0.0$`,
		`(?m)^cold.example.com +CSIPlugin +\S+ +NOT_SERVING`+details+`\n  reason +not-ready: `,
		`(?m)^example.com/widget +DevicePlugin +\S+ +SERVING`+details+`\n  versions v1beta1$`)

	type row struct {
		Type, Status, Code string
		Stale              bool
	}
	var document struct {
		Plugins []struct {
			Socket string
			row
		}
	}
	harness.Must(t, json.Unmarshal([]byte(list("--json").Stdout), &document))
	got := map[string]row{}
	for _, plugin := range document.Plugins {
		got[strings.TrimSuffix(filepath.Base(plugin.Socket), "-reg.sock")] = plugin.row
	}
	want := map[string]row{
		"gpu.example.com":    {"DRAPlugin", "SERVING", "", false},
		"broken.example.com": {"DRAPlugin", "NOT_SERVING", "rpc-error", false},
		"dead.example.com":   {"", "NOT_SERVING", "refused", true},
		"disk.example.com":   {"CSIPlugin", "SERVING", "", false},
		"cold.example.com":   {"CSIPlugin", "NOT_SERVING", "not-ready", false},
		"widget":             {"DevicePlugin", "SERVING", "", false},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	dra.expectOnlyCalled(getInfo, prepareV1)
	csi.expectOnlyCalled(getInfo, "/csi.v1.Identity/Probe")
}
