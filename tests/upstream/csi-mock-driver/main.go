// Command csi-mock-driver serves Kubernetes' mock CSI driver, which comes as a library only.
package main

import (
	"flag"
	"log"
	"net"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"k8s.io/kubernetes/test/e2e/storage/drivers/csi-test/mock/service"
)

func main() {
	name := flag.String("driver-name", "disk.example.com", "name of the driver")
	socket := flag.String("socket", "/csi/csi.sock", "unix socket to serve on")
	flag.Parse()

	_ = os.Remove(*socket) // left by a killed predecessor
	listener, err := net.Listen("unix", *socket)
	if err != nil {
		log.Fatal(err)
	}
	driver := service.New(service.Config{DriverName: *name, DisableAttach: true})
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, driver)
	csi.RegisterNodeServer(server, driver)
	log.Fatal(server.Serve(listener))
}
