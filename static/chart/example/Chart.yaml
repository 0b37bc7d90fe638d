apiVersion: v2
name: example-driver
description: A DRA driver's chart that uses the plugprobe library chart
type: application
version: 0.3.0
dependencies:
  - name: plugprobe
    version: 0.3.0
    repository: file://../plugprobe
