driver: gpu.example.com
# Your driver. It is given DRIVER_NAME, NODE_NAME and POD_UID.
image: example.com/dra-driver:1.0
# Set this to an image, and a second DaemonSet runs it once the driver is up on its node.
clientImage: ""

plugprobe: {}
