# Pushing a tag such as v1.2.3 tests that commit, packages it, checks the
# packages, and drafts a release with them.

name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    container:
      image: nvidia/cuda:13.0.0-cudnn-devel-ubuntu22.04 # For the toolkit.
      options: --privileged # For Bazel's sandbox and the check's namespace.
    defaults:
      run:
        shell: bash
    env:
      CC: gcc-12
      CXX: g++-12
    steps:
      - name: Install what a user would have
        run: |
          apt-get update
          apt-get install --yes bzip2 cmake curl g++-12 git make pkg-config xz-utils
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - name: Compare the tag with the version
        run: grep -F "WEFT_VERSION \"${GITHUB_REF_NAME#v}\"" platform/version.h
      - run: .ci/run
      - run: tools/package dist
      - run: tools/check_package dist
      - run: tar -C dist -cf dist/conda-channel.tar conda
      - uses: softprops/action-gh-release@v2
        with:
          draft: true
          files: |
            dist/*.tar.xz
            dist/conda-channel.tar
