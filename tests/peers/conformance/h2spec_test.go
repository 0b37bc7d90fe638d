// Package conformance runs h2spec against `plugprobe serve`. docs/internals/conformance.md explains the known failures.
package conformance

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/summerwind/h2spec/config"
	"github.com/summerwind/h2spec/generic"
	"github.com/summerwind/h2spec/hpack"
	"github.com/summerwind/h2spec/http2"
	"github.com/summerwind/h2spec/spec"

	"plugprobe/tests/peers/internal/harness"
)

// knownFailures maps the ID of a case to the reason why it may fail.
var knownFailures = map[string]string{
	"http2/3.5/2":     "the port also speaks HTTP/1.1, so bytes that are not the preface get an HTTP/1.1 error before the close",
	"http2/8.1.2.1/3": "h2 drops a pseudo-header in trailers unseen, where it should reset the stream",
}

func TestH2spec(t *testing.T) {
	server := harness.Serve(t, "csi:"+harness.ShortDir(t)+"/absent.sock")
	address := netip.MustParseAddrPort(server.TCP)
	target := &config.Config{
		Host:         address.Addr().String(),
		Port:         int(address.Port()),
		Path:         "/",
		Timeout:      3 * time.Second,
		MaxHeaderLen: 4000,
		Strict:       true,
	}
	for _, suite := range []*spec.TestGroup{generic.Spec(), http2.Spec(), hpack.Spec()} {
		runGroup(t, suite, target)
	}
}

func runGroup(t *testing.T, group *spec.TestGroup, target *config.Config) {
	for index, test := range slices.Concat(group.Tests, group.StrictTests) {
		id := fmt.Sprintf("%s/%d", group.ID(), index+1)
		t.Run(id, func(t *testing.T) {
			conn, err := spec.Dial(target)
			harness.Must(t, err)
			defer conn.Close()
			if restated, ok := overGRPC[id]; ok {
				harness.Must(t, conn.Handshake())
				err = restated(client{conn})
			} else {
				err = test.Run(target, conn)
			}

			reason, known := knownFailures[id]
			switch {
			case passed(err) && known:
				t.Errorf("%s: passes now, so take it off the list", test.Desc)
			case known:
				t.Skipf("%s: %s", test.Desc, reason)
			case !passed(err):
				t.Errorf("%s\n%v", test.Desc, err)
			}
		})
	}
	for _, child := range group.Groups {
		runGroup(t, child, target)
	}
}

// passed counts a reset as a closed connection. h2spec means to, but misses the error as today's Go wraps it.
func passed(outcome error) bool {
	var failure *spec.TestError
	if errors.As(outcome, &failure) {
		return slices.Contains(failure.Expected, spec.ExpectedConnectionClosed) &&
			strings.HasSuffix(failure.Actual, syscall.ECONNRESET.Error())
	}
	return outcome == nil
}
