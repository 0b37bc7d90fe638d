apiVersion: v2
name: plugprobe-node
description: Watches every DRA, CSI and device plugin on every node
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
keywords: [csi, dra, device-plugin, gpu, health, node-condition]
