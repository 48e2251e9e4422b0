name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.10", torch: "torch==2.4.0 numpy<2 transformers<5 lightning==2.2.0 pytorch-lightning==2.2.0", targets: test }
          - { python: "3.11", torch: "torch==2.13.0", targets: lint check-package test }
          - { python: "3.13", torch: "torch", targets: test }
    env:
      TORCH: ${{ matrix.torch }}
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make ${{ matrix.targets }}
