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
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # A test upgrades from the first release's chart.
          fetch-depth: 0
      - name: Trust the checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/peers/go.mod
          cache-dependency-path: tests/*/go.sum
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Install Python, rustfmt and clippy
        run: |
          apt-get -qq update
          apt-get -qq install python3-pip python3-venv
          python3 -m venv /opt/python
          echo /opt/python/bin >>"$GITHUB_PATH"
          rustup component add rustfmt clippy
      - run: .ci/run
      - if: github.ref_type == 'tag'
        run: make verify
      - name: Keep the cluster's logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: e2e-logs
          path: target/e2e/*/*.log
          if-no-files-found: ignore
      - name: Check the release's version
        if: github.ref_type == 'tag'
        run: |
          test -f "dist/release/plugprobe-${GITHUB_REF_NAME#v}-linux-amd64" ||
            { echo "the tag is not the version in Cargo.toml"; exit 1; }
      - if: github.ref_type == 'tag'
        uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release/

  release:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: sha256sum --check SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}
