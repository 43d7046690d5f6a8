#!/usr/bin/env bash
# Checks the protocol's model in every state, and that each seeded bug makes the check fail.
# With `long`, the actors make more operations. It needs `spin` and a C compiler.
set -euo pipefail
model=$(realpath "$(dirname "$0")/../tests/protocol/rungs.pml")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
optimise=-O0

# Takes each actor's operations, whether to depose the coordinator, and perhaps a bug.
search() {
  spin -DOPERATIONS="$1" -DDEPOSE="$2" ${3:+"-D$3"} -a "$model"
  cc "$optimise" -w -DSAFETY -DNOFAIR -DNOREDUCE -DCOLLAPSE -DSEPQS -DVECTORSZ=2048 -DMEMLIM=8000 -o pan pan.c
  ./pan -E -n -w24 >report || true
}

fail() {
  cat report
  echo "error: $*" >&2
  exit 1
}

verify() {
  search "$1" "$2"
  grep -q 'errors: 0' report || fail "the protocol is wrong"
  if grep -Eq 'not completed|too small|out of memory|MEMLIM' report; then fail "the search was not exhaustive"; fi
  echo "OPERATIONS=$1 DEPOSE=$2 holds in all $(awk '/states, stored/ { print $1 }' report) states"
}

if [[ ${1-} == long ]]; then
  optimise=-O2
  verify 2 0
  verify 1 1
  exit
fi
verify 1 0
verify 0 1
grep -o 'BUG_[A-Z_]\+' "$model" | sort -u | while read -r bug; do
  if [[ $bug == BUG_ANY_* ]]; then search 0 1 "$bug"; else search 1 0 "$bug"; fi
  grep -q 'assertion violated.*(at depth' report || fail "$bug went unnoticed"
  echo "$bug is caught"
done
