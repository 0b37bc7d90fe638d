# Release builds and their tests. Paths are relative to the project's root.

FEATURES ?=
ARCH ?= $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)

.PHONY: tiny arm64 test-arm64 reproducible image dist test-chart e2e

tiny: ## Build the smallest binary, dist/plugprobe (FEATURES=cluster: dist/plugprobe-cluster)
	@static/release/tiny $(ARCH) '$(FEATURES)'

arm64: ## Build dist/plugprobe-arm64 the same way
	@static/release/tiny arm64 ''

test-arm64: arm64 ## Run the black-box DRA tests against the arm64 binary, under qemu-user
	@static/release/test-arm64

image: tiny ## Pack that binary as an OCI archive, dist/plugprobe.oci.tar (FEATURES=cluster too)
	@static/release/image $(ARCH) '$(FEATURES)'

reproducible: image ## Check that a second checkout gives the same binary and image
	@static/release/reproducible $(ARCH) '$(FEATURES)'

dist: ## Build all binaries and images, their SBOMs, the chart and checksums into dist/release/
	@static/release/dist

test-chart: ## Check the chart, the manifests, the systemd unit and the workflow
	@tests/chart/run

e2e: image peers ## Run the image and the chart in a throwaway Kubernetes (needs root)
	tests/e2e/run
	$(MAKE) image FEATURES=cluster
	tests/e2e/cluster/run
	tests/e2e/cluster/api/run
