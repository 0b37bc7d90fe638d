apiVersion: v2
name: plugprobe
description: Templates that add plugprobe's sidecar, probes and gate to a driver's chart
type: library
version: 0.3.0
appVersion: 0.3.0
# For the kubelet's gRPC probe.
kubeVersion: ">=1.27.0-0"
keywords: [csi, dra, device-plugin, health, probe, sidecar]
