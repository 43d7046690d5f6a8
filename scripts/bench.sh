#!/usr/bin/env bash
# Compares tryst with its peers, on the rows whose names hold one of the arguments, or on all.
# On Debian it needs etcd-server, g++, golang-go, libsystemc-dev, python3-venv, spin and time.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
peers=$target/peers
mkdir -p "$peers"
cargo build --release --locked --quiet -p tryst -p tryst-runtime --bins --example round_trip
for source in peer noc edf echo round_trip; do
  g++ -O2 -std=c++17 "scripts/bench/$source.cpp" -lsystemc -o "$peers/systemc-$source"
done
go build -o "$peers/go" scripts/bench/peer.go
python3 -m venv "$peers/python"
"$peers/python/bin/pip" install --quiet 'simpy==4.1.*' '.[pandas]'
"$peers/python/bin/python" -B scripts/bench/compare.py "$target" "$@"
"$peers/python/bin/python" -B scripts/bench/searches.py "$target/release/tryst" "$@"
"$peers/python/bin/python" -B scripts/bench/explorer.py "$target/release/tryst" "$@"
