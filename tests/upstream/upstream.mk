# Drivers that other people wrote, built from their Go modules for `make e2e`. Paths are relative to the project's root.

UPSTREAM_DIR := $(CURDIR)/target/upstream
UPSTREAM_GO := CGO_ENABLED=0 go -C tests/upstream
# Most of a cold build is Kubernetes' generated code, which need not run fast here.
UPSTREAM_BUILD_FLAGS := -trimpath -ldflags='-s -w' -gcflags='k8s.io/...=-N -l -dwarf=false'

.PHONY: originals upstream lint-upstream

upstream: ## Build dra-example-driver, generic-device-plugin and a CSI driver with its registrar into target/upstream/
	$(UPSTREAM_GO) build $(UPSTREAM_BUILD_FLAGS) -o $(UPSTREAM_DIR)/ tool
	ln -sfn "$$($(UPSTREAM_GO) list -m -f '{{.Dir}}' sigs.k8s.io/dra-example-driver)/deployments/helm/dra-example-driver" \
		$(UPSTREAM_DIR)/dra-example-chart

# What plugprobe stands in for. They share this module's libraries, so they add little to a cold build.
originals: ## Build livenessprobe and the kubelet's HTTP prober into target/peers/
	$(UPSTREAM_GO) build $(UPSTREAM_BUILD_FLAGS) -o $(PEERS_DIR)/ \
		github.com/kubernetes-csi/livenessprobe/cmd/livenessprobe ./kubelet-prober

lint-upstream:
	test -z "$$(gofmt -l tests/upstream)"
	$(UPSTREAM_GO) vet -trimpath ./...

interop: originals
lint-peers: lint-upstream
