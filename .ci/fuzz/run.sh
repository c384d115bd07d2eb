#!/usr/bin/env bash
# Fuzzes each parser for SECONDS_EACH (60). It needs nightly Rust and cargo-fuzz; arguments go to `cargo fuzz run`.
set -euo pipefail
cd "$(dirname "$0")"

# The same versions as the product.
cp ../../Cargo.lock .
for seeds in seeds/*; do
  target=$(basename "$seeds")
  mkdir -p "corpus/$target"
  cargo +nightly fuzz run --fuzz-dir . "$@" "$target" "corpus/$target" "$seeds" -- -max_total_time="${SECONDS_EACH:-60}" -timeout=10
done
