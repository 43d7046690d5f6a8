#!/usr/bin/env bash
# Builds target/dist/tryst-VERSION-TARGET.tar.gz and prints its path. Its binary needs no library.
# target/dist/tryst is the same unpacked, and is the context for k8s/Dockerfile.
set -euo pipefail
cd "$(dirname "$0")/.."

triple=$(rustc --print host-tuple)
target=${CARGO_TARGET_DIR:-target}
# With --target, the flag does not reach build scripts and macros.
RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$triple"

folder=$target/dist/tryst
rm -rf "$folder"
mkdir -p "$folder/scripts"
cp "$target/$triple/release/tryst" README.md LICENSE-* "$folder"
strip "$folder/tryst"
# Only tracked files, so that no key lying in these folders is shipped.
git ls-files -z configs docs k8s scripts/cluster.sh | xargs -0 cp --parents -t "$folder"

archive=$target/dist/$("$folder/tryst" --version | tr ' ' -)-$triple.tar.gz
tar -czf "$archive" --owner 0 --group 0 -C "$target/dist" tryst
realpath "$archive"
