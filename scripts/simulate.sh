#!/usr/bin/env bash
# The long form of the simulated cluster: ten runs for each seed, by default 1,000,000 runs in all.
# usage: simulate.sh [FIRST_SEED END_SEED]
set -euo pipefail
cd "$(dirname "$0")/.."
TRYST_SEEDS=${1:-0}..${2:-100000} cargo test --release --test suite runs_outlive_random_faults -- --nocapture
