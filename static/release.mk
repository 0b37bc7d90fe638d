# Release builds and their tests. Paths are relative to the project's root.

FEATURES ?=
ARCH ?= $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
# ARCH:FEATURES
BUILDS := $(shell bash -c '. static/release/common.sh && echo "$${builds[@]}"')
# $(call for_each,SCRIPT,BUILDS)
for_each = for build in $(2); do static/release/$(1) "$${build%:*}" "$${build$(HASH)*:}" || exit; done
HASH := \#
IMAGE_BUILDS := $(filter-out %:kubectl,$(BUILDS))
RELEASE_DIR ?= dist/release

.PHONY: tiny image images test-emulated reproducible licences release publish test-release

tiny: ## Build the smallest binary, dist/plugprobe (FEATURES=cluster, ARCH=arm64, armv7 or riscv64)
	@static/release/tiny $(ARCH) '$(FEATURES)'

image: tiny ## Pack that binary as an OCI archive, dist/plugprobe.oci.tar (FEATURES and ARCH too)
	@static/release/image $(ARCH) '$(FEATURES)'

images:
	@$(call for_each,tiny,$(BUILDS))
	@$(call for_each,image,$(IMAGE_BUILDS))

test-emulated: images ## Run the main black-box tests on every build that is not for this machine, under qemu-user
	@$(call for_each,test-emulated,$(filter-out $(ARCH):%,$(IMAGE_BUILDS)))

reproducible: image ## Check that a second checkout gives the same binary and image
	@static/release/reproducible $(ARCH) '$(FEATURES)'

licences: ## Fail on a crate whose licence is unknown or not allowed
	@bash -c '. static/release/common.sh && need cargo-deny && cargo-deny --locked --all-features \
		check --config static/release/deny.toml --allow no-license-field licenses'

release: licences images ## Write all that a release page holds into dist/release/
	@static/release/dist $(RELEASE_DIR)

publish: ## Make the release for REGISTRY=HOST/PATH, and push its images and charts there
	$(if $(REGISTRY),,$(error name the registry, as in: make publish REGISTRY=registry.example.com/team))
	@bash -c '. static/release/common.sh && choose_registry' publish
	@$(MAKE) --no-print-directory release
	@static/release/publish $(RELEASE_DIR)

test-release: release ## Open the release's archives, images, charts and package
	@tests/release/run
