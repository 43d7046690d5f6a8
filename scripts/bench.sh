#!/usr/bin/env bash
# Compares tryst with SystemC and SimPy. On Debian it needs g++, libsystemc-dev and python3-venv.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
peers=$target/peers
mkdir -p "$peers"
cargo build --release --locked --quiet
g++ -O2 -std=c++17 scripts/bench/peer.cpp -lsystemc -o "$peers/systemc"
python3 -m venv "$peers/python"
"$peers/python/bin/pip" install --quiet 'simpy==4.1.*'
"$peers/python/bin/python" scripts/bench/compare.py "$target/release/tryst" "$peers/systemc"
