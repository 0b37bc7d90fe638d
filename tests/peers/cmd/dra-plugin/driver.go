package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// driver hands out devices that need no set-up.
type driver struct {
	stopping <-chan struct{}
}

func (d *driver) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	if err := d.work(); err != nil {
		return nil, err
	}
	results := map[types.UID]kubeletplugin.PrepareResult{}
	for _, claim := range claims {
		var prepared []kubeletplugin.Device
		for _, allocated := range claim.Status.Allocation.Devices.Results {
			if allocated.Driver == *driverName {
				prepared = append(prepared, kubeletplugin.Device{
					Requests:   []string{allocated.Request},
					PoolName:   allocated.Pool,
					DeviceName: allocated.Device,
				})
			}
		}
		results[claim.UID] = kubeletplugin.PrepareResult{Devices: prepared}
		log.Printf("prepared claim %s/%s", claim.Namespace, claim.Name)
	}
	return results, nil
}

func (*driver) UnprepareResourceClaims(_ context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := map[types.UID]error{}
	for _, claim := range claims {
		results[claim.UID] = nil
	}
	return results, nil
}

func (*driver) HandleError(_ context.Context, err error, message string) {
	log.Printf("%s: %v", message, err)
}

func (*driver) WatchHealthStatus(context.Context, chan<- kubeletplugin.DeviceHealthReport) error {
	return kubeletplugin.ErrHealthNotSupported
}

// work takes as long as the current mode says. Like a real driver under the helper's lock, it ignores a caller who left.
func (d *driver) work() error {
	for start := time.Now(); ; {
		switch mode := currentMode(); mode {
		case "ok":
			return nil
		case "fail":
			return errors.New("the device is on fire")
		case "hang":
		default:
			delay, err := time.ParseDuration(mode)
			if err != nil || time.Since(start) >= delay {
				return err
			}
		}
		select {
		case <-d.stopping:
			return errors.New("shutting down")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func currentMode() string {
	if *controlFile != "" {
		content, _ := os.ReadFile(*controlFile)
		if mode := strings.TrimSpace(string(content)); mode != "" {
			return mode
		}
	}
	return *prepare
}

func resources() resourceslice.DriverResources {
	var slice resourceslice.Slice
	for index := range *devices {
		slice.Devices = append(slice.Devices, resourceapi.Device{Name: fmt.Sprintf("device-%d", index)})
	}
	return resourceslice.DriverResources{
		Pools: map[string]resourceslice.Pool{*nodeName: {Slices: []resourceslice.Slice{slice}}},
	}
}
