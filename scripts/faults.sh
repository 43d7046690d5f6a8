#!/usr/bin/env bash
# The long form of the real faults, on hosts that are network namespaces. It needs root, and on Debian
# etcd-server, etcd-client, iproute2, nftables and procps. A fault's number is its seed.
# usage: faults.sh [COUNT [FIRST]]
set -euo pipefail
cd "$(dirname "$0")/.."
TRYST_FAULTS=${1:-200} TRYST_FIRST_FAULT=${2:-0} cargo test --test cluster faults:: -- --nocapture
