# Tests in a throwaway Kubernetes. They need root. Paths are relative to the project's root.

.PHONY: e2e e2e-newest e2e-on-request e2e-programs nvidia problem-detector previous-release

e2e: e2e-programs ## Run the images and the charts in a throwaway Kubernetes (needs root)
	tests/e2e/all

e2e-newest: e2e-programs ## Run the kubelet's cases on the newest Kubernetes, built from its Go module
	daemons=$$(tests/kubernetes/build) && ONE_NODE_DAEMONS=$$daemons tests/e2e/run

e2e-on-request: e2e-programs images nvidia problem-detector previous-release ## Run the cases that need a slow build: publishing, upgrading, NVIDIA's driver, node-problem-detector
	tests/e2e/run publish upgrade nvidia problem-detector

# The commit of the last release, whose chart and image the upgrade starts from.
PREVIOUS_RELEASE := 763d8a7

previous-release:
	mkdir -p target/previous
	git archive $(PREVIOUS_RELEASE) | tar --extract --directory target/previous
	$(MAKE) -C target/previous image FEATURES=cluster

nvidia problem-detector:
	tests/$@/build

e2e-programs: image peers upstream
	@$(MAKE) --no-print-directory image FEATURES=cluster
