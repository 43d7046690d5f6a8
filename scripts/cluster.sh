#!/usr/bin/env bash
# Starts or stops a cluster on this machine: etcd, Prometheus, two coordinators and three nodes.
# TRYST names the binary. TRYST_STATE names the folder for logs and for runs, which outlast `down`.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
state=${TRYST_STATE:-$root/target/cluster}
export TRYST_CONFIG=$root/configs/cluster/local.toml
members=(coordinator-{1,2} node-{1,2,3})

fail() {
  echo "error: $*" >&2
  exit 1
}

# The start time tells it from a later process with the same id.
identify() { ps -o pid=,lstart=,stat= -p "$1" | awk '$NF !~ /Z/ { $NF = ""; print }'; }

is_running() {
  local pid rest
  [[ -s $state/$1.pid ]] && read -r pid rest <"$state/$1.pid" && [[ $(identify "$pid") == "$pid $rest " ]]
}

start() {
  is_running "$1" && return
  nohup "${@:2}" >>"$state/$1.log" 2>&1 </dev/null &
  identify $! >"$state/$1.pid" || true
}

await() {
  for _ in {1..300}; do
    is_running "$1" || fail "$1 has stopped: $(tail -n 1 "$state/$1.log")"
    curl --silent --fail --max-time 2 --noproxy '*' --output /dev/null "$2" && return
    sleep 0.2
  done
  fail "$1 is not ready; see $state/$1.log"
}

stop() {
  local name
  for name; do
    if is_running "$name"; then kill "$(cut -d' ' -f1 "$state/$name.pid")"; fi
  done
  for name; do
    while is_running "$name"; do sleep 0.1; done
    rm -f "$state/$name.pid"
  done
}

metrics_address() {
  if [[ $1 == node-* ]]; then echo "127.0.0.1:741${1#*-}"; else echo "127.0.0.1:740${1#*-}"; fi
}

up() {
  local program name
  for program in etcd prometheus curl ps; do
    command -v "$program" >/dev/null || fail "$program is missing; on Debian, install etcd-server, prometheus, curl and procps"
  done
  if [[ -z ${TRYST-} && -x $root/tryst ]]; then
    TRYST=$root/tryst
  elif [[ -z ${TRYST-} ]]; then
    cargo build --release --manifest-path "$root/Cargo.toml"
    TRYST=${CARGO_TARGET_DIR:-$root/target}/release/tryst
  fi
  mkdir -p "$state"
  start etcd etcd --data-dir "$state/etcd" --auto-compaction-retention 5m \
    --listen-client-urls http://127.0.0.1:7379 --advertise-client-urls http://127.0.0.1:7379 \
    --listen-peer-urls http://127.0.0.1:7380
  start prometheus prometheus --config.file "$root/configs/monitoring/prometheus.yml" \
    --storage.tsdb.path "$state/prometheus" --web.listen-address 127.0.0.1:7390
  for name in "${members[@]}"; do
    start "$name" env TRYST_{COORDINATOR,NODE}_{NAME="$name",METRICS="$(metrics_address "$name")"} "$TRYST" "${name%-*}"
  done
  await etcd http://127.0.0.1:7379/health
  await prometheus http://127.0.0.1:7390/-/ready
  for name in "${members[@]}"; do await "$name" "http://$(metrics_address "$name")/readyz"; done
  "$TRYST" status
  echo "Prometheus is at http://127.0.0.1:7390, and the logs are in $state. Try:"
  echo "  $TRYST run $root/configs/token-ring.toml --nodes 3 --cluster $TRYST_CONFIG"
}

case ${1-} in
  up) up ;;
  down)
    stop "${members[@]}"
    stop prometheus etcd
    ;;
  *) fail "usage: $0 up|down" ;;
esac
