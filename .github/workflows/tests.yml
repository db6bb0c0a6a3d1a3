name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11"]
        include:
          - { os: ubuntu-latest, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install torch without CUDA's libraries
        if: runner.os == 'Linux'
        run: |
          python -m pip install uv
          uv venv --seed --python "$(command -v python)"
          uv pip install --torch-backend cpu torch torchvision
      - run: python tasks.py test
      - run: python tasks.py demo
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: |
          python tasks.py lint
          .ci/sanitize-kernels
