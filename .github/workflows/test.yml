name: Test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    # The package names in scripts/install-tools are Debian's.
    runs-on: ubuntu-latest
    container:
      image: rust:1.95-bookworm
      # The tests trace processes, sample with perf events and make namespaces.
      options: --privileged --init
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: .ci/run
