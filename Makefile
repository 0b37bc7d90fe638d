# `make help` lists the targets. `demo`, `test` and `static` need only Rust and make.

CARGO ?= cargo
HOST = $(shell rustc -vV | sed -n 's/^host: //p')
STATIC_LIMIT := 2097152
# Most tests wait on sockets rather than compute.
TEST_FLAGS ?= --test-threads=8

.DEFAULT_GOAL := help
.PHONY: help demo test static soak lint no-runtime proto clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 16

demo: ## Watch serve follow a plugin that dies and comes back
	$(CARGO) build --locked --bin plugprobe --example demo
	$(CARGO) run --locked --quiet --example demo -- $(or $(CARGO_TARGET_DIR),target)/debug/plugprobe

test: ## Unit and black-box tests of both builds
	$(CARGO) test --locked -- $(TEST_FLAGS)
	$(CARGO) test --locked --features cluster -- $(TEST_FLAGS)

static: ## Write a statically linked dist/plugprobe with a stock toolchain
	RUSTFLAGS='-C target-feature=+crt-static -C relocation-model=static' \
		$(CARGO) build --locked --release --target $(HOST) --target-dir target/static
	install -D target/static/$(HOST)/release/plugprobe dist/plugprobe
	@size=$$(wc -c <dist/plugprobe); echo "dist/plugprobe: $$size bytes, limit $(STATIC_LIMIT)"; \
		test $$size -le $(STATIC_LIMIT)

dist/plugprobe:
	$(MAKE) static

soak: dist/plugprobe ## A million checks and a thousand plugin restarts against dist/plugprobe
	PLUGPROBE_BIN=$(CURDIR)/dist/plugprobe SOAK_CHECKS=$(or $(SOAK_CHECKS),1000000) \
		SOAK_RESTARTS=$(or $(SOAK_RESTARTS),1000) $(CARGO) test --locked --test soak -- --nocapture

lint: no-runtime ## rustfmt and clippy, on both builds
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --features cluster -- -D warnings

no-runtime: ## Fail if tokio's runtime or a gRPC framework has got into the binary
	@tree=$$($(CARGO) tree --locked --all-features --edges normal --prefix none --format '{p} [,{f},]') && \
		echo "$$tree" | grep '^tokio ' | sort -u && ! echo "$$tree" | grep -E '^tokio .*,rt[,-]|^(tonic|hyper) '

proto: ## Regenerate src/proto/generated/ from proto/
	REGENERATE=1 $(CARGO) test --locked --test generated

clean: ## Remove what was built
	rm -rf target dist

include tests/peers/peers.mk
-include static/release.mk
