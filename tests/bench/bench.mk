# What `make bench` needs beyond the peers. Paths are relative to the project's root.

FLOOR := --examples --manifest-path tests/bench/floor/Cargo.toml --target-dir target/floor

.PHONY: yardsticks lint-floor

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

bench: yardsticks
lint-scripts: lint-floor
