# Tests in a throwaway Kubernetes. They need root. Paths are relative to the project's root.

.PHONY: e2e e2e-newest e2e-on-request e2e-programs nvidia problem-detector

e2e: e2e-programs ## Run the images and the charts in a throwaway Kubernetes (needs root)
	tests/e2e/all

e2e-newest: e2e-programs ## Run the kubelet's cases on the newest Kubernetes, built from its Go module
	daemons=$$(tests/kubernetes/build) && ONE_NODE_DAEMONS=$$daemons tests/e2e/run

e2e-on-request: e2e-programs nvidia problem-detector ## Run the cases with NVIDIA's DRA driver and with node-problem-detector
	tests/e2e/run nvidia problem-detector

nvidia problem-detector:
	tests/$@/build

e2e-programs: image peers upstream
	@$(MAKE) --no-print-directory image FEATURES=cluster
