package interop

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"plugprobe/tests/peers/internal/harness"
)

// tlsHealthServer starts grpc-go's health service behind TLS, and returns the -addr flag for it.
func tlsHealthServer(t *testing.T, config *tls.Config) string {
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)))
	healthpb.RegisterHealthServer(server, health.NewServer())
	return "-addr=" + serveGRPC(t, server, listen(t, "tcp", "127.0.0.1:0"))
}

// echoTarget fails each call with its :scheme and :authority. net/http sets Request.TLS only for the scheme https.
func echoTarget(t *testing.T, config *tls.Config) string {
	server := &http.Server{TLSConfig: config, ErrorLog: log.New(io.Discard, "", 0)}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "10")
		w.Header().Set("Grpc-Message", map[bool]string{false: "http://", true: "https://"}[r.TLS != nil]+r.Host)
	})
	listener := listen(t, "tcp", "127.0.0.1:0")
	go server.ServeTLS(listener, "", "")
	return "-addr=" + listener.Addr().String()
}

func TestProbeTLS(t *testing.T) {
	ca := newIdentity(t, profile{ca: true})
	server := func(p profile) (addr, pinned string) {
		own := newIdentity(t, p)
		return tlsHealthServer(t, own.serverConfig(nil)), "-tls-ca-cert=" + own.certFile
	}
	client := func(p profile) []string {
		own := newIdentity(t, p)
		return []string{"-tls-client-cert=" + own.certFile, "-tls-client-key=" + own.keyFile}
	}
	issued := newIdentity(t, profile{issuer: ca})
	ordinary, pinned := server(profile{issuer: ca})
	selfSigned, selfSignedPinned := server(profile{ca: true})
	expired, expiredPinned := server(profile{issuer: ca, expired: true})
	forClients, forClientsPinned := server(profile{issuer: ca, clientOnly: true})
	v1, _ := server(profile{issuer: ca, v1: true})
	p521, _ := server(profile{issuer: ca, p521: true})
	mutual, echo := tlsHealthServer(t, issued.serverConfig(ca)), echoTarget(t, issued.serverConfig(nil))
	old := issued.serverConfig(nil)
	old.MaxVersion = tls.VersionTLS12

	trusted := "-tls-ca-cert=" + ca.certFile
	const brief = "-connect-timeout=250ms"
	secure := func(name string, exit int, args ...string) comparison {
		return line(name, exit, append([]string{"-tls"}, args...)...)
	}
	compareWith(t, harness.ClusterBuild(t), unchanged,
		secure("issued", 0, ordinary, trusted),
		secure("TLS 1.2", 0, tlsHealthServer(t, old), trusted),
		secure("another CA", 2, brief, ordinary, selfSignedPinned),
		secure("server name", 0, ordinary, trusted, "-tls-server-name=plugin.test"),
		secure("server name with a port", 0, ordinary, trusted, "-tls-server-name=plugin.test:443"),
		secure("wrong server name", 2, brief, ordinary, trusted, "-tls-server-name=other.test"),
		secure("scheme and authority", 3, echo, trusted),
		secure("authority follows the server name", 3, echo, trusted, "-tls-server-name=plugin.test"),
		secure("own certificate in the CA file", 0, ordinary, pinned),
		secure("own certificate, wrong name", 2, brief, ordinary, pinned, "-tls-server-name=other.test"),
		secure("own certificate, expired", 2, brief, expired, expiredPinned),
		secure("own certificate, for clients only", 2, brief, forClients, forClientsPinned),
		secure("a sibling's certificate in the CA file", 2, brief, ordinary, "-tls-ca-cert="+issued.certFile),
		secure("self-signed", 0, selfSigned, selfSignedPinned),
		secure("expired", 2, brief, expired, trusted),
		secure("expired, not verified", 0, expired, "-tls-no-verify"),
		secure("v1, not verified", 0, v1, "-tls-no-verify"),
		secure("P-521, not verified", 0, p521, "-tls-no-verify"),
		secure("client certificate", 0, append(client(profile{issuer: ca}), mutual, trusted)...),
		secure("v1 client certificate", 0, append(client(profile{issuer: ca, v1: true}), mutual, trusted)...),
		secure("client certificate of another CA", 2, append(client(profile{}), brief, mutual, trusted)...),
		secure("no client certificate", 2, brief, mutual, trusted),
		secure("server without TLS", 2, brief, "-addr="+healthServer(t, "tcp", "127.0.0.1:0"), "-tls-no-verify"),
		line("client without TLS", 2, brief, ordinary),
		secure("certificate without key", 1, ordinary, "-tls-client-cert=c"),
		secure("CA that would not be used", 1, ordinary, trusted, "-tls-no-verify"),
	)
	beforeCause := func(stderr string) string { return strings.Split(stderr, "error=")[0] }
	compareWith(t, harness.ClusterBuild(t), beforeCause,
		secure("no CA file", 1, ordinary, "-tls-ca-cert=absent"),
		secure("another certificate's key", 1, mutual, trusted, "-tls-client-cert="+issued.certFile, "-tls-client-key="+ca.keyFile),
	)
}

// The differences that docs/migrating.md lists: each fails, with its real cause.
func TestProbeNamesWhatItsTLSLacks(t *testing.T) {
	ca, p521CA := newIdentity(t, profile{ca: true}), newIdentity(t, profile{ca: true, p521: true})
	for _, row := range []struct {
		name, cause string
		profile     profile
		// A v1 certificate can name no host, so the real tool refuses it too.
		realExit int
	}{
		{"P-521 key", "P-521", profile{issuer: ca, p521: true}, 0},
		{"P-521 issuer", "P-521", profile{issuer: p521CA}, 0},
		{"small RSA key", "2,048 bits", profile{issuer: ca, smallRSA: true}, 0},
		{"CA:TRUE", "CA:TRUE", profile{issuer: ca, ca: true}, 0},
		{"v1", "X.509 v1", profile{issuer: ca, v1: true}, 2},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			addr := tlsHealthServer(t, newIdentity(t, row.profile).serverConfig(nil))
			args := []string{"probe", "-connect-timeout=1m", "-rpc-timeout=1m", addr, "-tls", "-tls-ca-cert=" + row.profile.issuer.certFile}
			got := harness.Run(t, harness.ClusterBuild(t), args...)
			expectOutput(t, got, 2, `^$`)
			expectMatches(t, got.Stderr, `^error: failed to connect service at .*`+regexp.QuoteMeta(row.cause)+`.*\n$`)
			if row.realExit != 0 {
				args = append(args, "-connect-timeout=250ms")
			}
			expectOutput(t, harness.Run(t, "grpc_health_probe", args[1:]...), row.realExit, `^$`)
		})
	}
}
