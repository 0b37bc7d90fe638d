name: Set up
description: Gives Rust's Debian image what the scripts in .ci/ expect.
runs:
  using: composite
  steps:
    - name: Trust the checkout
      shell: bash
      run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
    - uses: mamba-org/setup-micromamba@v3
      with:
        micromamba-binary-path: /usr/local/bin/micromamba
        init-shell: none
    - name: Install Python, rustfmt and clippy
      shell: bash
      run: |
        apt-get -qq update
        apt-get -qq install python3-pip python3-venv
        python3 -m venv /opt/python
        echo /opt/python/bin >>"$GITHUB_PATH"
        rustup component add rustfmt clippy
