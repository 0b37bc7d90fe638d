name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    container:
      image: rust:1.95.0-bookworm
      # The end-to-end tests run a kubelet, in a cgroup of their own.
      options: --privileged --cgroupns=host
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # A test upgrades from the last release's chart.
          fetch-depth: 0
      - name: Check that the tag is the version in Cargo.toml
        if: github.ref_type == 'tag'
        run: grep -Fx -m1 "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: ./.github/actions/set-up
      - uses: actions/setup-go@v6
        with:
          go-version-file: tests/peers/go.mod
          cache-dependency-path: tests/*/go.sum
      - run: .ci/run
      - if: github.ref_type == 'tag'
        run: make verify
      - name: Keep the cluster's logs
        if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: e2e-logs
          path: target/e2e/*/*.log
          if-no-files-found: ignore

  # "make release" builds it for Linux.
  kubectl-plugin:
    strategy:
      matrix:
        include:
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15, target: x86_64-apple-darwin}
          # Otherwise it would need Visual C++'s runtime installed.
          - {runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe, flags: -Ctarget-feature=+crt-static}
    runs-on: ${{ matrix.runner }}
    env:
      RUSTFLAGS: ${{ matrix.flags }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --target ${{ matrix.target }}
      - run: cargo +1.95.0 build --locked --release --features kubectl --bin kubectl-plugprobe --target ${{ matrix.target }}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: target/${{ matrix.target }}/release/kubectl-plugprobe${{ matrix.suffix }}
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: [test, kubectl-plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    container:
      image: rust:1.95.0-bookworm
      # buildah makes namespaces.
      options: --privileged
    defaults:
      run:
        shell: bash
    env:
      DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      # buildah writes its login there, and Helm reads it.
      REGISTRY_AUTH_FILE: /tmp/registry-login.json
      HELM_REGISTRY_CONFIG: /tmp/registry-login.json
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v8
        with:
          pattern: "*64-*"
          path: dist/kubectl
      - run: echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Build, before there is a login for a build script to read
        run: .ci/install-release && make images
      - run: buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: make publish
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: dist/release/

  release:
    needs: publish
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
      - run: sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
