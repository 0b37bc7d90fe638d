apiVersion: v2
name: nvidia
description: Runs NVIDIA's DRA driver with a plain and a deep sidecar
version: 0.1.0
