package interop

import (
	"context"
	"io"
	"maps"
	"net/http"
	"slices"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"plugprobe/tests/peers/internal/harness"
	"plugprobe/tests/peers/internal/kubelet"
)

// overBothTransports runs test against a healthy DRA plugin and an absent CSI one.
func overBothTransports(t *testing.T, test func(t *testing.T, at *surface)) {
	for _, transport := range []string{"tcp", "unix"} {
		t.Run(transport, func(t *testing.T) {
			node := newNode(t)
			at := &surface{node: node, plugin: node.startDRA(), server: node.serve("--interval", "20ms", "csi:"+node.root+"/csi.sock")}
			at.address = map[string]string{"tcp": at.server.TCP, "unix": at.server.Unix}[transport]

			ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
			defer cancel()
			conn, err := kubelet.Dial(ctx, at.address)
			harness.Must(t, err)
			defer conn.Close()
			at.ctx, at.conn = ctx, conn
			test(t, at)
		})
	}
}

type surface struct {
	node    *node
	plugin  *plugin
	server  *harness.Server
	address string
	ctx     context.Context
	conn    *grpc.ClientConn
}

// watch returns a function that gives the stream's next status, or else how it ended.
func (s *surface) watch(t *testing.T, service string) (next func() string) {
	stream, err := healthpb.NewHealthClient(s.conn).Watch(s.ctx, &healthpb.HealthCheckRequest{Service: service})
	harness.Must(t, err)
	return func() string {
		response, err := stream.Recv()
		if err != nil {
			return err.Error()
		}
		return response.Status.String()
	}
}

func expectNext(t *testing.T, next func() string, want string) {
	t.Helper()
	if got := next(); got != want {
		t.Fatalf("the watch gave %s, want %s", got, want)
	}
}

func TestWatchSendsEachChangeOnce(t *testing.T) {
	overBothTransports(t, func(t *testing.T, at *surface) {
		driver, unknown := at.watch(t, at.node.driver), at.watch(t, "no-such-check")
		expectNext(t, driver, "SERVING")
		expectNext(t, unknown, "SERVICE_UNKNOWN")
		expectNext(t, at.watch(t, ""), "NOT_SERVING")

		harness.Eventually(t, "more passing runs", func() bool { return at.plugin.counts().Started[prepareV1] >= 5 })
		at.plugin.Stop(syscall.SIGKILL)
		expectNext(t, driver, "NOT_SERVING")
		at.node.startDRA()
		expectNext(t, driver, "SERVING")

		if exit := at.server.Stop(syscall.SIGTERM); exit != 0 {
			t.Fatalf("exit %d after SIGTERM", exit)
		}
		expectNext(t, driver, "NOT_SERVING")
		expectMatches(t, driver(), `^EOF$|code = Unavailable`)
	})
}

func TestListGivesEveryService(t *testing.T) {
	overBothTransports(t, func(t *testing.T, at *surface) {
		response, err := healthpb.NewHealthClient(at.conn).List(at.ctx, &healthpb.HealthListRequest{})
		harness.Must(t, err)
		got := map[string]string{}
		for name, entry := range response.Statuses {
			got[name] = entry.Status.String()
		}
		want := map[string]string{
			"": "NOT_SERVING", "liveness": "NOT_SERVING", "readiness": "NOT_SERVING", "startup": "NOT_SERVING",
			"csi": "NOT_SERVING", at.node.driver: "SERVING",
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestReflection(t *testing.T) {
	overBothTransports(t, func(t *testing.T, at *surface) {
		for _, version := range []string{"v1", "v1alpha"} {
			t.Run(version, func(t *testing.T) {
				// The two versions have the same messages on the wire.
				stream, err := at.conn.NewStream(at.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
					"/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo")
				harness.Must(t, err)
				testReflection(t, stream)
			})
		}
	})
}

func testReflection(t *testing.T, stream grpc.ClientStream) {
	type request = reflectionpb.ServerReflectionRequest
	ask := func(question *request) *reflectionpb.ServerReflectionResponse {
		response := &reflectionpb.ServerReflectionResponse{}
		harness.Must(t, stream.SendMsg(question))
		harness.Must(t, stream.RecvMsg(response))
		if !proto.Equal(response.OriginalRequest, question) {
			t.Errorf("asked %v, and the answer is to %v", question, response.OriginalRequest)
		}
		return response
	}
	bySymbol := func(symbol string) *reflectionpb.ServerReflectionResponse {
		return ask(&request{MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol}})
	}

	var services []string
	listed := ask(&request{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	for _, service := range listed.GetListServicesResponse().GetService() {
		services = append(services, service.Name)
		if parseFile(t, bySymbol(service.Name)).Services().ByName(protoreflect.FullName(service.Name).Name()) == nil {
			t.Errorf("%s is listed but not described", service.Name)
		}
	}
	if !slices.Contains(services, "grpc.health.v1.Health") {
		t.Errorf("the services are %v", services)
	}

	official := healthpb.File_grpc_health_v1_health_proto
	for _, response := range []*reflectionpb.ServerReflectionResponse{
		bySymbol("grpc.health.v1.Health"),
		bySymbol("grpc.health.v1.Health.Watch"),
		bySymbol("grpc.health.v1.HealthCheckResponse"),
		ask(&request{MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: official.Path()}}),
	} {
		if got, want := declarations(parseFile(t, response)), declarations(official); !proto.Equal(got, want) {
			t.Errorf("%v gave\n%v\nwant grpc-go's own\n%v", response.OriginalRequest, got, want)
		}
	}

	if code := codes.Code(bySymbol("no.such.Symbol").GetErrorResponse().GetErrorCode()); code != codes.NotFound {
		t.Errorf("an unknown symbol gave %v", code)
	}
	harness.Must(t, stream.CloseSend())
	if err := stream.RecvMsg(&reflectionpb.ServerReflectionResponse{}); err != io.EOF {
		t.Errorf("the stream ended with %v", status.Convert(err))
	}
}

func parseFile(t *testing.T, response *reflectionpb.ServerReflectionResponse) protoreflect.FileDescriptor {
	t.Helper()
	files := response.GetFileDescriptorResponse().GetFileDescriptorProto()
	if len(files) == 0 {
		t.Fatalf("no file in %v", response)
	}
	encoded := &descriptorpb.FileDescriptorProto{}
	harness.Must(t, proto.Unmarshal(files[0], encoded))
	file, err := protodesc.NewFile(encoded, nil)
	harness.Must(t, err)
	return file
}

// declarations leaves out what does not touch the wire: comments, and options for code generators.
func declarations(file protoreflect.FileDescriptor) *descriptorpb.FileDescriptorProto {
	encoded := protodesc.ToFileDescriptorProto(file)
	encoded.Options, encoded.SourceCodeInfo = nil, nil
	for _, service := range encoded.Service {
		for _, method := range service.Method {
			method.Options = nil
		}
	}
	return encoded
}

func TestGrpcurlNeedsNoProtoFile(t *testing.T) {
	overBothTransports(t, func(t *testing.T, at *surface) {
		const health = "grpc.health.v1.Health"
		expectOutput(t, grpcurl(t, at.address, "list"), 0, `(?m)^`+health+`$`)
		expectOutput(t, grpcurl(t, at.address, "list", health), 0, `^\S+\.Check\n\S+\.List\n\S+\.Watch\n$`)
		expectOutput(t, grpcurl(t, at.address, "describe"), 0, `rpc Watch \( \S+Request \) returns \( stream \S+Response \)`)
		expectOutput(t, grpcurl(t, at.address, "describe", health+"CheckResponse"), 0, `SERVICE_UNKNOWN = 3;`)
		expectOutput(t, grpcurl(t, at.address, health+"/List"), 0, `"gpu.example.com": {\s+"status": "SERVING"`)

		watcher := harness.Start(t, "grpcurl", "-plaintext", "-d", `{"service": "gpu.example.com"}`, at.address, health+"/Watch")
		watcher.WaitForLog(`"SERVING"`)
		at.plugin.Stop(syscall.SIGKILL)
		watcher.WaitForLog(`"NOT_SERVING"`)
	})
}

func TestMetricsPassPromtool(t *testing.T) {
	node := newNode(t)
	node.startDRA()
	server := node.serve("csi:" + node.root + "/csi.sock")
	scrape := func() string {
		response, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + server.TCP + "/metrics")
		harness.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		harness.Must(t, err)
		expectOutput(t, harness.RunWithInput(t, string(body), "promtool", "check", "metrics"), 0)
		return string(body)
	}

	expectMatches(t, scrape(), `(?m)^plugprobe_build_info{.*} 1$`)
	kubeletCaller.expect(t, server, node.driver, serving)
	kubeletCaller.expect(t, server, "csi", notServing("missing"))
	expectMatches(t, scrape(),
		`(?m)^plugprobe_check_up{check="gpu.example.com"} 1$`,
		`(?m)^plugprobe_check_up{check="csi"} 0$`,
		`(?m)^plugprobe_check_failures_total{check="csi",code="missing"} 1$`,
		`(?m)^plugprobe_check_duration_seconds_bucket{check="gpu.example.com",le="\+Inf"} 1$`)
}
