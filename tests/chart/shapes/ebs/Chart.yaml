apiVersion: v2
name: ebs
description: Shaped like the chart of the EBS CSI driver. It has a strict schema, and its pod is in a named template.
version: 1.0.0
