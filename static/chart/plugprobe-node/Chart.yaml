apiVersion: v2
name: plugprobe-node
description: Watches every DRA, CSI and device plugin on every node
type: application
version: 0.1.0
appVersion: 0.1.0
