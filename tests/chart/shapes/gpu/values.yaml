domains: true
gpus: true
devices: true
