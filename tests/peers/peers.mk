# The Go peers, and the targets that run plugprobe against them. Paths are relative to the project's root.
# .ci/install-peers installs the outside tools.

PLUGPROBE_BIN ?= dist/plugprobe
PEERS_DIR := $(CURDIR)/target/peers
PEERS_GO := CGO_ENABLED=0 go -C tests/peers
PEERS_BUILD_FLAGS := -trimpath -ldflags='-s -w'
PLUGPROBE_CLUSTER_BIN ?= $(PEERS_DIR)/plugprobe-cluster
PEERS_ENV = PLUGPROBE_BIN='$(abspath $(PLUGPROBE_BIN))' PLUGPROBE_CLUSTER_BIN='$(abspath $(PLUGPROBE_CLUSTER_BIN))' \
	PATH="$(PEERS_DIR):$(CURDIR)/target/tools/python/bin:$(CURDIR)/target/tools/bin:$$PATH"
PEERS_TEST = $(PEERS_ENV) $(PEERS_GO) test -trimpath -count=1 $(GO_TEST_FLAGS)

# Tests rebuild the default binary; a binary that the caller names is taken as it is.
PEERS_SUBJECT := $(if $(filter file,$(origin PLUGPROBE_BIN)),static)

.PHONY: $(PEERS_DIR)/plugprobe-cluster peers interop conformance lint-peers

peers: $(PEERS_DIR)/grpc_health_probe ## Build the Go plugins and clients into target/peers/
	$(PEERS_GO) build $(PEERS_BUILD_FLAGS) -o $(PEERS_DIR)/ ./cmd/...

# Built outside our module, so that it has the dependencies of its own release.
$(PEERS_DIR)/grpc_health_probe:
	GOBIN=$(PEERS_DIR) $(PEERS_GO) install $(PEERS_BUILD_FLAGS) github.com/grpc-ecosystem/grpc-health-probe@v0.4.63
	mv $(PEERS_DIR)/grpc-health-probe $@

# For the comparisons that need TLS. `make test` has built most of it.
$(PEERS_DIR)/plugprobe-cluster:
	$(CARGO) build --locked --features cluster
	install -D $(or $(CARGO_TARGET_DIR),target)/debug/plugprobe $@

interop: peers $(PEERS_SUBJECT) $(PLUGPROBE_CLUSTER_BIN) ## Test against real Go plugins, grpc-go, grpc_health_probe, grpcurl and grpcio
	$(PEERS_TEST) ./interop

conformance: $(PEERS_SUBJECT) ## Run the h2spec HTTP/2 suite against the server
	$(PEERS_TEST) ./conformance

lint-peers: ## Run gofmt and go vet on the peers
	@unformatted=$$(gofmt -l tests/peers); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	$(PEERS_GO) vet -trimpath ./...
