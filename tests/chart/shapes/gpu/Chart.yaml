apiVersion: v2
name: gpu
description: Shaped like NVIDIA's charts. Its pod has several plugins, each optional, and its lists are indented in two ways.
version: 1.0.0
