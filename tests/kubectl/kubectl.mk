# The kubectl plugin. Paths are relative to the project's root.

KUBECTL_LIMIT := 1572864
KUBECTL_BUILD := --locked --features kubectl --bin kubectl-plugprobe

.PHONY: kubectl-plugin test-kubectl lint-kubectl kubectl-elsewhere e2e-kubectl bench-kubectl

kubectl-plugin: ## Write dist/kubectl-plugprobe
	$(CARGO) build --release $(KUBECTL_BUILD)
	mkdir -p dist
	install $(or $(CARGO_TARGET_DIR),target)/release/kubectl-plugprobe dist/
	@size=$$(wc -c <dist/kubectl-plugprobe); echo "dist/kubectl-plugprobe: $$size bytes, limit $(KUBECTL_LIMIT)"; \
		test $$size -le $(KUBECTL_LIMIT)

test-kubectl: ## Black-box tests of the kubectl plugin
	$(CARGO) test --locked --features kubectl --test kubectl

lint-kubectl:
	$(CARGO) clippy $(KUBECTL_BUILD) --test kubectl -- -D warnings

kubectl-elsewhere: ## Check that the kubectl plugin compiles for macOS and Windows
	tests/kubectl/check-elsewhere

e2e-kubectl: kubectl-plugin e2e-programs ## Ask the kubectl plugin about stuck pods under a real kubelet (needs root)
	tests/kubectl/real-kubelet

bench-kubectl: kubectl-plugin ## Measure the kubectl plugin on large files
	python3 -B tests/kubectl/bench.py dist/kubectl-plugprobe

test: test-kubectl
lint: lint-kubectl
verify: kubectl-elsewhere
