package interop

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"plugprobe/tests/peers/internal/harness"
)

// target is one URL for both `plugprobe check` and the kubelet's own prober.
type target struct {
	name, url string
	// reason is plugprobe's reason code, or empty if both must pass.
	reason  string
	headers []string
}

func page(name, url, reason string, headers ...string) target {
	return target{name, url, reason, headers}
}

// verdicts runs both, and returns whether the kubelet passes and what plugprobe says.
func verdicts(t *testing.T, plugprobe string, row target) (harness.Output, harness.Output) {
	timeout := "timeout=1m"
	if row.reason == "timeout" {
		timeout = "timeout=500ms"
	}
	args, spec := []string{"-" + timeout}, row.url
	for _, header := range row.headers {
		args, spec = append(args, "-header="+header), spec+",header="+header
	}
	return harness.Run(t, "kubelet-prober", append(args, row.url)...), harness.Run(t, plugprobe, "check", spec+","+timeout)
}

func compareWithKubelet(t *testing.T, plugprobe string, rows ...target) {
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			kubelet, got := verdicts(t, plugprobe, row)
			passes := row.reason == ""
			if (kubelet.Exit == 0) != passes || kubelet.Exit == 1 {
				t.Fatalf("%s: the kubelet does not do what this row expects: %+v", row.url, kubelet)
			}
			if (got.Exit == 0) != passes || !passes && !strings.Contains(got.Stdout, ": NOT_SERVING: "+row.reason+": ") {
				t.Fatalf("%s: want %q, got %+v; the kubelet: %s", row.url, row.reason, got, kubelet.Stdout)
			}
		})
	}
}

const stall = "<stall>"

// answerEach reads one request from each connection, hands the connection to answer, and hangs up.
func answerEach(listener net.Listener, answer func(net.Conn)) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer connection.Close()
			if _, err := http.ReadRequest(bufio.NewReader(connection)); err == nil {
				answer(connection)
			}
		}()
	}
}

// rawServer answers each request with these bytes, and hangs up unless they end in stall.
func rawServer(t *testing.T, answer string) string {
	listener := listen(t, "tcp", "127.0.0.1:0")
	go answerEach(listener, func(connection net.Conn) {
		bytes, stalls := strings.CutSuffix(answer, stall)
		_, _ = io.WriteString(connection, bytes)
		if stalls {
			_, _ = io.Copy(io.Discard, connection)
		}
	})
	return "http://" + listener.Addr().String() + "/"
}

// site has a route for each way to answer. Its paths are matched as they are sent.
func site(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	number, _ := strconv.Atoi(query.Get("n"))
	status := http.StatusOK
	switch r.URL.EscapedPath() {
	case "/status":
		status = number
	case "/a/b/redirect":
		w.Header().Set("Location", query.Get("to"))
		status = max(number, http.StatusMultipleChoices)
	case "/hops":
		if number > 0 {
			w.Header().Set("Location", fmt.Sprint("?n=", number-1))
			status = http.StatusFound
		}
	case "/loop":
		w.Header().Set("Location", "/loop")
		status = http.StatusFound
	case "/as-sent/a%7Cb%7Bc%7D":
		if r.RequestURI != r.URL.EscapedPath()+"?d|e" {
			status = http.StatusBadRequest
		}
	case "/header":
		r.Header.Set("Host", r.Host)
		if strings.Join(r.Header.Values(query.Get("name")), "|") != query.Get("value") {
			status = http.StatusBadRequest
		}
	case "/", "/a/page", "/a/b/page", "/a/", "/a,b=c", "/caf%C3%A9%20x":
	default:
		status = http.StatusNotFound
	}
	w.WriteHeader(status)
}

// webServer serves site, behind TLS if it has an identity, and returns its URL with no path.
func webServer(t *testing.T, own *identity) string {
	listener := listen(t, "tcp", "127.0.0.1:0")
	server := &http.Server{Handler: http.HandlerFunc(site), ErrorLog: log.New(io.Discard, "", 0)}
	if own == nil {
		go server.Serve(listener)
		return "http://" + listener.Addr().String()
	}
	server.TLSConfig = own.serverConfig(nil)
	go server.ServeTLS(listener, "", "")
	return "https://" + listener.Addr().String()
}

func TestHTTPStatusesAndRedirects(t *testing.T) {
	web, other := webServer(t, nil), webServer(t, nil)
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(web, "http://"))
	redirect := web + "/a/b/redirect?n=302&to="
	const down = "/status%3Fn=503"
	rows := []target{
		page("no path", web, ""),
		page("a comma in the path", web+"/a,b=c", ""),
		page("a fragment", web+"/#top", ""),
		page("refused", "http://"+refusingPort(t), "refused"),
		page("redirect to a good page", redirect+"/", ""),
		page("redirect to itself", web+"/loop", "not-ready"),
		page("nine redirects", web+"/hops?n=9", ""),
		page("ten redirects", web+"/hops?n=10", "not-ready"),
		page("redirect with no Location", redirect, ""),
		page("relative redirect", redirect+"page", ""),
		page("relative redirect to no page", redirect+"absent", "not-ready"),
		page("redirect with dots", redirect+".././b/../page", ""),
		page("redirect to the parent", redirect+"..", ""),
		page("redirect above the root", redirect+"../../../../a/page", ""),
		page("redirect with a fragment", redirect+"/a/page%23top", ""),
		page("redirect that needs escapes", redirect+"/caf%C3%A9%20x", ""),
		page("redirect with signs that only a query may hold", redirect+"/as-sent/a%7Cb%7Bc%7D%3Fd%7Ce", ""),
		page("redirect to an address with no scheme", redirect+"127.0.0.1:"+port+"/", "protocol"),
		page("redirect with an empty scheme", redirect+":x", "protocol"),
		page("redirect with three slashes", redirect+"///absent", "not-ready"),
		page("redirect to another port", redirect+other+down, "not-ready"),
		page("redirect with no scheme", redirect+strings.TrimPrefix(other, "http:")+down, "not-ready"),
		page("redirect with a scheme in capitals", redirect+"HTTP"+strings.TrimPrefix(other, "http")+down, "not-ready"),
		page("redirect with a password", redirect+"http://u:p@127.0.0.1:"+port+down, "not-ready"),
		page("redirect to a closed port", redirect+"http://"+refusingPort(t), "refused"),
		page("redirect to another host", redirect+"http://localhost:"+port+down, ""),
		page("redirect to another scheme", redirect+"ftp://127.0.0.1:"+port+"/", "protocol"),
		page("redirect to another scheme and host", redirect+"ftp://localhost:"+port+"/", ""),
		page("redirect to a bad port", redirect+"http://127.0.0.1:web/", "protocol"),
	}
	for _, status := range []int{200, 204, 299, 304, 399} {
		rows = append(rows, page(fmt.Sprint("status ", status), fmt.Sprint(web, "/status?n=", status), ""))
	}
	for _, status := range []int{400, 404, 500, 503, 999} {
		rows = append(rows, page(fmt.Sprint("status ", status), fmt.Sprint(web, "/status?n=", status), "not-ready"))
	}
	for status, reason := range map[int]string{300: "", 301: "not-ready", 302: "not-ready", 303: "not-ready", 305: "", 307: "not-ready", 308: "not-ready"} {
		rows = append(rows, page(fmt.Sprint(status, " to a bad page"), fmt.Sprint(web, "/a/b/redirect?n=", status, "&to=", down), reason))
	}
	compareWithKubelet(t, harness.Plugprobe(t), rows...)
}

func TestHTTPRequestHeaders(t *testing.T) {
	web := webServer(t, nil)
	expect := func(name, value string) string { return web + "/header?name=" + name + "&value=" + value }
	afterRedirect := func(name, value string) string {
		return web + "/a/b/redirect?n=302&to=/header%3Fname=" + name + "%26value=" + value
	}
	address, other := strings.TrimPrefix(web, "http://"), strings.TrimPrefix(webServer(t, nil), "http://")
	hostAfter := func(prefix, value string) string {
		return web + "/a/b/redirect?n=302&to=" + prefix + "/header%3Fname=Host%26value=" + value
	}
	padded := strings.Replace(address, ":", ":0", 1)
	compareWithKubelet(t, harness.Plugprobe(t),
		page("default Accept", expect("Accept", "*/*"), ""),
		page("default Host", expect("Host", address), ""),
		page("no compression", expect("Accept-Encoding", ""), ""),
		page("missing", expect("X-Token", "a"), "not-ready"),
		page("given", expect("X-Token", "a:b"), "", "x-token: a:b"),
		page("repeated", expect("X-Token", "a|b"), "", "X-Token:a", "X-Token:b"),
		page("with commas", expect("Accept", "a/b%2Cc/d%3Bq=1"), "", "Accept:a/b,c/d;q=1"),
		page("not ASCII", expect("X-Token", "caf%C3%A9"), "", "X-Token:café"),
		page("no Accept", expect("Accept", ""), "", "Accept:"),
		page("User-Agent", expect("User-Agent", "mine"), "", "user-agent:mine"),
		page("no User-Agent", expect("User-Agent", ""), "", "User-Agent:"),
		page("Host", expect("Host", "web.test"), "", "Host:web.test"),
		page("a length for no body", expect("Content-Length", ""), "", "Content-Length:5"),
		page("after a redirect", afterRedirect("X-Token", "a"), "", "X-Token:a"),
		page("Host after a redirect", afterRedirect("Host", "web.test"), "", "Host:web.test"),
		page("Host after a redirect with a scheme", hostAfter(web, address), "", "Host:web.test"),
		page("Host after a redirect to another port", hostAfter("//"+other, "web.test"), "", "Host:web.test"),
		page("Host as the redirect wrote it", hostAfter("http://"+padded, padded), ""),
	)
}

func TestHTTPFraming(t *testing.T) {
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	const large = ok + "Content-Length: 20000\r\n\r\n"
	raw := func(name, answer, reason string) target { return page(name, rawServer(t, answer), reason) }
	compareWithKubelet(t, harness.Plugprobe(t),
		raw("silence", stall, "timeout"),
		raw("no answer", "", "protocol"),
		raw("not HTTP", "SSH-2.0-x\r\n", "protocol"),
		raw("half a head", ok, "protocol"),
		raw("counted body", ok+"Content-Length: 2\r\n\r\nok"+stall, ""),
		raw("body stalls", ok+"Content-Length: 5\r\n\r\nok"+stall, "timeout"),
		raw("body is cut", ok+"Content-Length: 5\r\n\r\nok", "protocol"),
		raw("body is cut just within 10 KiB", large+strings.Repeat("x", 10239), "protocol"),
		raw("body is cut at 10 KiB", large+strings.Repeat("x", 10240), ""),
		raw("body stalls after 10 KiB", large+strings.Repeat("x", 10241)+stall, ""),
		raw("body until close", ok+"\r\nok", ""),
		raw("body until a close that never comes", ok+"\r\nok"+stall, "timeout"),
		raw("more than was announced", ok+"Content-Length: 1\r\n\r\nok", ""),
		raw("204 has no body", "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n"+stall, ""),
		raw("304 has no body", "HTTP/1.1 304 Not Modified\r\n\r\n"+stall, ""),
		raw("chunks", chunked+"2;x=y\r\nok\r\n0\r\nA: b\r\n\r\n"+stall, ""),
		raw("no last chunk", chunked+"2\r\nok\r\n", "protocol"),
		raw("no end after the last chunk", chunked+"2\r\nok\r\n0\r\n", "protocol"),
		raw("chunk that is too long", chunked+"1\r\nok\r\n0\r\n\r\n", "protocol"),
		raw("chunks beat a length", ok+"Content-Length: 99\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n", ""),
		raw("HTTP 1.0 has no chunks", "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nok", ""),
		raw("unknown transfer coding", ok+"Transfer-Encoding: gzip\r\n\r\n", "protocol"),
		raw("bad length", ok+"Content-Length: two\r\n\r\nok", "protocol"),
		raw("length with a sign", ok+"Content-Length: +2\r\n\r\nok", "protocol"),
		raw("two equal lengths", ok+"Content-Length: 2\r\nContent-Length: 2\r\n\r\nok", ""),
		raw("two different lengths", ok+"Content-Length: 2\r\nContent-Length: 1\r\n\r\nok", "protocol"),
		raw("folded header", ok+"A: b\r\n c\r\nContent-Length: 0\r\n\r\n", ""),
		raw("space before the colon", ok+"A : b\r\nContent-Length: 0\r\n\r\n", ""),
		raw("header with no colon", ok+"A\r\nContent-Length: 0\r\n\r\n", "protocol"),
		raw("header that is not UTF-8", ok+"A: caf\xe9\r\n\r\n", ""),
		raw("a thousand headers", ok+strings.Repeat("A: b\r\n", 1000)+"\r\n", ""),
		raw("bare line feeds", "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", ""),
		raw("no reason phrase", "HTTP/1.1 200\r\n\r\n", ""),
		raw("two spaces in the status line", "HTTP/1.1  200  OK\r\n\r\n", ""),
		raw("interim answers", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n"+ok+"\r\n", ""),
		raw("switching protocols", "HTTP/1.1 101 Switching\r\n\r\n", "not-ready"),
		raw("500 whose body is cut", "HTTP/1.1 500 No\r\nContent-Length: 5\r\n\r\nno", "not-ready"),
		raw("redirect whose body is cut", "HTTP/1.1 302 Found\r\nLocation: "+webServer(t, nil)+"\r\nContent-Length: 5\r\n\r\nno", ""),
	)
}

// endsOnlyTLS ends its answer with close_notify, and then waits for the client's.
func endsOnlyTLS(t *testing.T) string {
	listener := tls.NewListener(listen(t, "tcp", "127.0.0.1:0"), newIdentity(t, profile{}).serverConfig(nil))
	go answerEach(listener, func(connection net.Conn) {
		_, _ = io.WriteString(connection, "HTTP/1.0 200 OK\r\n\r\nok")
		_ = connection.(*tls.Conn).CloseWrite()
		_, _ = io.Copy(io.Discard, connection)
	})
	return "https://" + listener.Addr().String()
}

func TestHTTPS(t *testing.T) {
	web, secure := webServer(t, nil), webServer(t, newIdentity(t, profile{}))
	compareWithKubelet(t, harness.ClusterBuild(t),
		page("any certificate", secure, ""),
		page("expired certificate", webServer(t, newIdentity(t, profile{expired: true})), ""),
		page("v1 certificate", webServer(t, newIdentity(t, profile{v1: true})), ""),
		page("P-521 certificate", webServer(t, newIdentity(t, profile{p521: true})), ""),
		page("small RSA key", webServer(t, newIdentity(t, profile{smallRSA: true})), ""),
		page("unknown critical extension", webServer(t, newIdentity(t, profile{critical: true})), ""),
		page("body until TLS ends, and TCP does not", endsOnlyTLS(t), ""),
		page("503", secure+"/status?n=503", "not-ready"),
		page("redirect to TLS", web+"/a/b/redirect?n=301&to="+secure+"/status%3Fn=503", "not-ready"),
		page("redirect from TLS", secure+"/a/b/redirect?n=301&to="+web, ""),
		page("server without TLS", strings.Replace(web, "http", "https", 1), "protocol"),
		page("client without TLS", strings.Replace(secure, "https", "http", 1), "not-ready"),
	)
}

func TestTCP(t *testing.T) {
	silent := listen(t, "tcp", "127.0.0.1:0").Addr().(*net.TCPAddr)
	compareWithKubelet(t, harness.Plugprobe(t),
		page("listening", "tcp://"+silent.String(), ""),
		page("by name", fmt.Sprint("tcp://localhost:", silent.Port), ""),
		page("refused", "tcp://"+refusingPort(t), "refused"),
	)
}

// The differences that docs/migrating.md lists.
func TestHTTPIsStricterThanTheKubelet(t *testing.T) {
	for name, answer := range map[string]string{
		"head over 64 KiB":                  "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("b", 80<<10) + "\r\n\r\n",
		"version other than 1.x":            "HTTP/2.0 200 OK\r\n\r\n",
		"space in a header's name":          "HTTP/1.1 200 OK\r\nA B: c\r\n\r\n",
		"control byte in the reason phrase": "HTTP/1.1 200 O\x01K\r\n\r\n",
	} {
		kubelet, got := verdicts(t, harness.Plugprobe(t), page(name, rawServer(t, answer), ""))
		expectOutput(t, kubelet, 0, `^success`)
		expectOutput(t, got, 3, `: NOT_SERVING: protocol: `)
	}
}

func TestHTTPIsLaxerThanTheKubelet(t *testing.T) {
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "Transfer-Encoding: chunked\r\n"
	for name, answer := range map[string]string{
		"blank line first":                   "\r\n" + ok + "\r\n",
		"chunked twice":                      ok + chunked + chunked + "\r\n0\r\n\r\n",
		"last chunk with no size":            ok + chunked + "\r\n\r\n\r\n",
		"trailer with no colon":              ok + chunked + "\r\n0\r\nA\r\n\r\n",
		"bad length that is not needed":      ok + "Content-Length: x\r\n" + chunked + "\r\n0\r\n\r\n",
		"malformed Location on another host": "HTTP/1.1 302 Found\r\nLocation: http://localhost:web/\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			kubelet, got := verdicts(t, harness.Plugprobe(t), page(name, rawServer(t, answer), ""))
			expectOutput(t, kubelet, 2, `^failure`)
			expectOutput(t, got, 0, `: SERVING`)
		})
	}
}
