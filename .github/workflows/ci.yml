name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        goal: [lint test, sweeps, toolchains]
    steps:
      - run: apt-get -qq update && apt-get -qq install -y ca-certificates git make
      - uses: actions/checkout@v6
      - if: matrix.goal == 'toolchains'
        uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: make ${{ matrix.goal }}

  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install build twine
      # This builds the wheel from the source package, so a file that is missing there shows.
      - run: python -m build
      - run: twine check --strict dist/*
      - name: Try the wheel outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          wheel=$(echo "$GITHUB_WORKSPACE"/dist/*.whl)
          pip install "${wheel}[cuda]"
          launchfit doctor
          if [ "$GITHUB_REF_TYPE" = tag ]; then test "$(launchfit --version)" = "launchfit ${GITHUB_REF_NAME#v}"; fi
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
