# `make help` lists the targets. `demo`, `test` and `static` need only Rust and make.

CARGO ?= cargo
HOST = $(shell rustc -vV | sed -n 's/^host: //p')
STATIC_FLAGS := -C target-feature=+crt-static -C relocation-model=static -C force-unwind-tables=no
STATIC_LIMIT := 2097152
STATIC_BIN ?= dist/plugprobe
# Most tests wait on sockets rather than compute.
TEST_FLAGS ?= --test-threads=8
SOAK_PROFILE ?= simulation

.DEFAULT_GOAL := help
.PHONY: help demo test verify verify-clusters test-chart test-install test-status-files static test-static soak mutants fuzz lint \
	lint-scripts no-runtime proto clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 20

demo: ## Watch serve follow a plugin that dies and comes back
	$(CARGO) build --locked --bin plugprobe --example demo
	$(CARGO) run --locked --quiet --example demo -- $(or $(CARGO_TARGET_DIR),target)/debug/plugprobe

# SHIPPED_BIN takes the place of the default build's debug binary.
test: ## Unit and black-box tests of both builds
	$(if $(SHIPPED_BIN),PLUGPROBE_BIN=$(abspath $(SHIPPED_BIN))) $(CARGO) test --locked -- $(TEST_FLAGS)
	$(CARGO) test --locked --features cluster -- $(TEST_FLAGS)

verify: test-emulated reproducible test-release test-install test-static ## The slow checks that a release must pass, beyond .ci/run
	$(MAKE) -j2 soak verify-clusters

# The clusters mostly wait, so the soak runs beside them.
verify-clusters:
	$(MAKE) -j1 e2e-on-request e2e-newest e2e-kubectl

test-chart: ## Check the charts, the manifests, the systemd units and the workflow
	@tests/chart/run

test-install: ## Check cargo install, from a git URL and from cargo package's output
	tests/install

test-status-files: dist/plugprobe ## Compare the status-file check with Go's yaml.v2
	PLUGPROBE=$(CURDIR)/dist/plugprobe go -C tests/status-files test -count=1 .

static: ## Write a statically linked dist/plugprobe with a stock toolchain
	RUSTFLAGS='$(STATIC_FLAGS)' \
		$(CARGO) rustc --locked --release --bin plugprobe --target $(HOST) --target-dir target/static \
		-- -C link-arg=-Tstatic/release/no-unwinding.ld
	install -D target/static/$(HOST)/release/plugprobe $(STATIC_BIN)
	@size=$$(wc -c <$(STATIC_BIN)); echo "$(STATIC_BIN): $$size bytes, limit $(STATIC_LIMIT)"; \
		test $$size -le $(STATIC_LIMIT)

test-static: ## Run the interop tests on that build, as dist/plugprobe-static
	$(MAKE) static STATIC_BIN=dist/plugprobe-static
	$(MAKE) interop PLUGPROBE_BIN=dist/plugprobe-static

dist/plugprobe:
	$(MAKE) static

soak: dist/plugprobe ## A million checks and a thousand plugin restarts against dist/plugprobe
	PLUGPROBE_BIN=$(CURDIR)/dist/plugprobe SOAK_CHECKS=$(or $(SOAK_CHECKS),1000000) \
		SOAK_RESTARTS=$(or $(SOAK_RESTARTS),1000) $(CARGO) test --locked --test soak -- --nocapture
	ENGINE_SCHEDULES=$(or $(ENGINE_SCHEDULES),50000) CLUSTER_SCHEDULES=$(or $(CLUSTER_SCHEDULES),50000) \
		NODE_SCHEDULES=$(or $(NODE_SCHEDULES),5000) \
		$(CARGO) test --locked --profile $(SOAK_PROFILE) --features cluster --lib -- schedule:: reflector::machine::simulation

mutants: ## Count how many of MUTANTS (160) faults in the verdicts' code the unit tests catch
	tests/mutants $(or $(MUTANTS),160)

fuzz: ## Run each fuzz target for FUZZ_SECONDS (180)
	tests/fuzz/run $(or $(FUZZ_SECONDS),180) $(FUZZ_TARGETS)

lint: no-runtime ## rustfmt and clippy, on both builds
	$(CARGO) fmt --check
	rustfmt --check --edition 2024 tests/fuzz/fuzz.rs
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --features cluster -- -D warnings

lint-scripts: ## shellcheck, ruff, mypy, go vet and the fuzzer's clippy; .ci/install-linters has them
	git ls-files ':!*.md' | xargs grep -lIE '^#!.*sh$$|^# shellcheck shell=' | xargs shellcheck -x
	ruff check --no-cache --line-length 120 --extend-select I .
	ruff format --no-cache --line-length 120 --check .
	mypy --strict --cache-dir target/mypy static/release tests/bench tests/kubectl
	test -z "$$(gofmt -l tests/status-files)" && go -C tests/status-files vet .
	cp Cargo.lock tests/fuzz/
	RUSTFLAGS='--cfg fuzzing' $(CARGO) clippy --examples --manifest-path tests/fuzz/Cargo.toml --target-dir target/fuzz-lint -- -D warnings

no-runtime: ## Fail if tokio's runtime or a gRPC framework has got into the binary
	@tree=$$($(CARGO) tree --locked --all-features --edges normal --prefix none --format '{p} [,{f},]') && \
		echo "$$tree" | grep '^tokio ' | sort -u && ! echo "$$tree" | grep -E '^tokio .*,rt[,-]|^(tonic|hyper) '

proto: ## Regenerate src/proto/generated/ from proto/
	REGENERATE=1 $(CARGO) test --locked --test generated

clean: ## Remove what was built
	rm -rf target dist

include tests/peers/peers.mk
-include tests/upstream/upstream.mk
-include tests/bench/bench.mk
-include tests/e2e/e2e.mk
-include tests/kubectl/kubectl.mk
-include static/release.mk
