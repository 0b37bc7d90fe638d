apiVersion: v2
name: programs
description: Runs programs from target/ as a plugin's pod, with the library chart's sidecar and probes
version: 0.3.0
