# The Go peers, and the targets that run plugprobe against them. Paths are relative to the project's root.

PEERS_DIR := $(CURDIR)/target/peers
PEERS_GO := CGO_ENABLED=0 go -C tests/peers

.PHONY: peers lint-peers

peers: ## Build the Go plugins and clients into target/peers/
	$(PEERS_GO) build -trimpath -ldflags='-s -w' -o $(PEERS_DIR)/ ./cmd/...

lint-peers: ## Run gofmt and go vet on the peers
	@unformatted=$$(gofmt -l tests/peers); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	$(PEERS_GO) vet -trimpath ./...
