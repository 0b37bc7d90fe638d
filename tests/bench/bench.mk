# The benchmark. Paths are relative to the project's root.

FLOOR := --examples --manifest-path tests/bench/floor/Cargo.toml --target-dir target/floor

.PHONY: bench yardsticks lint-floor

bench: peers yardsticks ## Measure the binary beside a grpc-go baseline (BENCH_FLAGS=--quick for a few seconds)
	@test -e '$(PLUGPROBE_BIN)' || test -z '$(PEERS_SUBJECT)' || $(MAKE) static
	@$(PEERS_ENV) python3 -B tests/bench/probe.py $(BENCH_FLAGS)
	@$(PEERS_ENV) python3 -B tests/bench/node.py $(BENCH_FLAGS)
	@test -e dist/plugprobe-cluster || $(MAKE) tiny FEATURES=cluster
	@python3 -B tests/bench/cluster.py dist/plugprobe-cluster $(BENCH_FLAGS)
	@python3 -B tests/bench/cluster_ports.py dist/plugprobe-cluster $(BENCH_FLAGS)
	@$(PEERS_ENV) python3 -B tests/bench/steady_node.py dist/plugprobe-cluster $(BENCH_FLAGS)

# The floor has the product's versions of its libraries. livenessprobe is built again, with the compiler's optimisations on.
yardsticks: tests/bench/floor/Cargo.lock
	RUSTFLAGS='$(STATIC_FLAGS)' $(CARGO) build --release --target $(HOST) $(FLOOR)
	install -D target/floor/$(HOST)/release/examples/floor $(PEERS_DIR)/floor
	$(UPSTREAM_GO) build $(PEERS_BUILD_FLAGS) -o $(PEERS_DIR)/livenessprobe-optimised \
		github.com/kubernetes-csi/livenessprobe/cmd/livenessprobe

lint-floor: tests/bench/floor/Cargo.lock
	rustfmt --check --edition 2024 tests/bench/floor/floor.rs
	$(CARGO) clippy $(FLOOR) -- -D warnings

tests/bench/floor/Cargo.lock: Cargo.lock
	cp $< $@

lint-scripts: lint-floor
