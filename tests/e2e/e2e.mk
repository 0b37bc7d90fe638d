# Tests in a throwaway Kubernetes. They need root. Paths are relative to the project's root.

.PHONY: e2e e2e-programs

e2e: e2e-programs ## Run the images and the charts in a throwaway Kubernetes (needs root)
	tests/e2e/all

e2e-programs: image cluster-image peers upstream
