apiVersion: v2
name: plugprobe
description: Templates that add plugprobe's sidecar, probes and gate to a driver's chart
type: library
version: 0.1.0
appVersion: 0.1.0
