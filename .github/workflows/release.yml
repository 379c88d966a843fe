name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Build the packages
        run: |
          scripts/from-conda 3.14t python-freethreading=3.14
          scripts/build-wheel .test-env/3.14t/bin/python
          cargo package --locked --package tare-probe
      - name: Check that the wheel profiles, and has the tag's version
        run: |
          pip install dist/*-abi3-*.whl -r examples/mux/requirements.txt
          tare run --all examples/mux/train.py
          test "$(tare --version)" = "tare ${GITHUB_REF_NAME#v}"
      - name: Make a draft release of them
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/* target/package/*.crate
