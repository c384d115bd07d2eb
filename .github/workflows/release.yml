# A tag such as v0.2.0 gives a draft release with every archive, wheel and image, and their provenance.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that the tag is the crate's version
        run: |
          version=$(python -B -c 'from release.project import VERSION; print(VERSION)')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::Cargo.toml has version $version: tag v$version, or change the version"
            exit 1
          fi
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-unknown-linux-gnu
      - run: SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) make dist
      - uses: actions/upload-artifact@v6
        with:
          name: linux
          path: dist/scratch*
          if-no-files-found: error

  macos:
    needs: linux
    strategy:
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      # What the wheel's name promises.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v7
        with:
          name: linux
          path: linux
      - run: tar -xzf linux/*-x86_64-unknown-linux-gnu.tar.gz -C linux --strip-components 1
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --release --locked --bin scratch-reaper
      - run: target/release/scratch-reaper demo
      - run: SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) make dist FROM=target/release FUNCTIONS=linux/functions.zip
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist/scratch*
          if-no-files-found: error

  image:
    needs: linux
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, processor: x86_64 }
          - { runner: ubuntu-24.04-arm, processor: aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      PROCESSOR: ${{ matrix.processor }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: linux
      - name: Build the image from the archive, and run the demo in it
        run: |
          version=${GITHUB_REF_NAME#v}
          mkdir unpacked dist
          tar -xzf ./*-"$PROCESSOR"-unknown-linux-gnu.tar.gz -C unpacked --strip-components 1
          docker build --file unpacked/infra/Containerfile --build-context command=unpacked \
            --tag "scratch-reaper:$version" unpacked
          docker run --rm "scratch-reaper:$version" demo
          docker save "scratch-reaper:$version" | gzip >"dist/scratch-reaper-$version-image-$PROCESSOR.docker.gz"
      - uses: actions/upload-artifact@v6
        with:
          name: image-${{ matrix.processor }}
          path: dist/scratch*
          if-no-files-found: error

  release:
    needs: [linux, macos, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum scratch* >SHA256SUMS
      - name: Make a draft, which a person publishes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes SHA256SUMS scratch*
      # GitHub attests for a private repository only on its Enterprise Cloud plan.
      - if: ${{ !github.event.repository.private }}
        uses: actions/attest-build-provenance@v3
        with:
          subject-checksums: SHA256SUMS
