// Command kubelet-prober runs the kubelet's own httpGet or tcpSocket probe once, and exits 0 if the kubelet would pass it.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"k8s.io/kubernetes/pkg/probe"
	httpprobe "k8s.io/kubernetes/pkg/probe/http"
	tcpprobe "k8s.io/kubernetes/pkg/probe/tcp"
)

func main() {
	timeout := flag.Duration("timeout", time.Second, "the probe's timeoutSeconds")
	headers := http.Header{}
	flag.Func("header", "NAME:VALUE, one of the probe's httpHeaders", func(text string) error {
		name, value, _ := strings.Cut(text, ":")
		headers.Add(name, value)
		return nil
	})
	flag.Parse()
	target, err := url.Parse(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}

	result, output, err := run(target, headers, *timeout)
	fmt.Printf("%s: %.200q %v\n", result, output, err)
	if err != nil || result == probe.Failure {
		os.Exit(2)
	}
}

func run(target *url.URL, headers http.Header, timeout time.Duration) (probe.Result, string, error) {
	if target.Scheme == "tcp" {
		return tcpprobe.DoTCPProbe(target.Host, timeout)
	}
	request, err := httpprobe.NewProbeRequest(target, headers)
	if err != nil {
		log.Fatal(err)
	}
	const followNonLocalRedirects = false // as the kubelet has it
	return httpprobe.New(followNonLocalRedirects).Probe(request, timeout)
}
