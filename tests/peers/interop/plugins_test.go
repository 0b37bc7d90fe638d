package interop

import (
	"path/filepath"
	"syscall"
	"testing"

	"plugprobe/tests/peers/internal/harness"
)

func check(t *testing.T, args ...string) harness.Output {
	return harness.Run(t, harness.Plugprobe(t), append([]string{"check", "--timeout", harness.Patience.String()}, args...)...)
}

func TestCSIProbeAnswers(t *testing.T) {
	for probe, want := range map[string]struct {
		exit int
		line string
	}{
		"ready":     {0, `^csi: SERVING\n$`},
		"unset":     {0, `^csi: SERVING\n$`},
		"not-ready": {4, `^csi: NOT_SERVING: not-ready: `},
		"fail":      {3, `^csi: NOT_SERVING: rpc-error: .*the array is 100% offline`},
	} {
		t.Run(probe, func(t *testing.T) {
			socket := filepath.Join(harness.ShortDir(t), "csi.sock")
			plugin := startPlugin(t, "csi-plugin", "-socket", socket, "-probe", probe)
			expectOutput(t, check(t, "csi:"+socket), want.exit, want.line)
			expectOutput(t, check(t, "csi:unix://"+socket), want.exit, want.line)
			plugin.expectOnlyCalled("/csi.v1.Identity/Probe")
		})
	}
}

func TestCSIAndDevicePluginsThroughARestart(t *testing.T) {
	for kind, method := range map[string]string{
		"csi":    "/csi.v1.Identity/Probe",
		"device": "/v1beta1.DevicePlugin/GetDevicePluginOptions",
	} {
		t.Run(kind, func(t *testing.T) {
			socket := filepath.Join(harness.ShortDir(t), "plugin.sock")
			server := harness.Serve(t, kind+":"+socket)
			kubeletCaller.expect(t, server, kind, notServing("missing"))
			for range 2 {
				plugin := startPlugin(t, kind+"-plugin", "-socket", socket)
				kubeletCaller.expect(t, server, kind, serving)
				plugin.expectOnlyCalled(method)
				plugin.Stop(syscall.SIGKILL)
				kubeletCaller.expect(t, server, kind, notServing("refused"))
			}
		})
	}
}

func TestWrongKindOfPluginIsAnRPCError(t *testing.T) {
	socket := filepath.Join(harness.ShortDir(t), "csi.sock")
	startPlugin(t, "csi-plugin", "-socket", socket)
	expectOutput(t, check(t, "device:"+socket), 3, `^device: NOT_SERVING: rpc-error: .*unknown service v1beta1.DevicePlugin`)
}

func TestGRPCCheckOfAGrpcGoServer(t *testing.T) {
	for _, address := range []string{healthServer(t, "tcp", "127.0.0.1:0"), "unix:" + healthServer(t, "unix", harness.ShortDir(t)+"/s")} {
		expectOutput(t, check(t, "grpc:"+address), 0, `^grpc: SERVING\n$`)
		expectOutput(t, check(t, "grpc:"+address+",service=down"), 4, `^grpc: NOT_SERVING: not-ready: `)
		expectOutput(t, check(t, "grpc:"+address+",service=absent"), 3, `^grpc: NOT_SERVING: rpc-error: .*unknown service`)
	}
}
