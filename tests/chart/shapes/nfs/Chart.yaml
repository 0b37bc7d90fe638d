apiVersion: v2
name: nfs
description: Shaped like the chart of the NFS CSI driver. It has hostNetwork, and a socket folder with another name.
version: 1.0.0
