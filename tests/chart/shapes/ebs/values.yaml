kubeletPath: /var/lib/kubelet
