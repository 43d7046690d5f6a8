#!/usr/bin/env bash
# The long form of the soak: many runs through one cluster, and one long run. On Debian it needs
# etcd-server, etcd-client and procps.
# usage: soak.sh [RUNS [TRANSFERS]]
set -euo pipefail
cd "$(dirname "$0")/.."
TRYST_RUNS=${1:-1000} TRYST_TRANSFERS=${2:-1000000000} cargo test --test cluster soak:: -- --nocapture --test-threads 1
