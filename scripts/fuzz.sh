#!/usr/bin/env bash
# Fuzzes tryst's readers and its handling of messages with libFuzzer. It needs `cargo install cargo-fuzz --locked`, and works on stable Rust.
#
#   scripts/fuzz.sh [TARGET]...   wire, messages, model, moml, amalthea, dbc, sdf3, mapping, costs or csv; by default all
#
# FUZZ_SECONDS is the time for each (600), and FUZZ_SEEDS a folder of further inputs to start from.
# An input that fails is kept in fuzz/artifacts/TARGET; FUZZ_INPUT=FILE tries that one again.
set -euo pipefail
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- wire messages model moml amalthea dbc sdf3 mapping costs csv
# The same dependencies as tryst itself.
cp Cargo.lock fuzz/
for target; do
  mkdir -p "fuzz/corpus/$target" "fuzz/artifacts/$target"
  # Sanitizers need nightly Rust.
  FUZZ_TARGET=$target cargo fuzz run --dev --sanitizer none readers \
    "${FUZZ_INPUT:-fuzz/corpus/$target}" ${FUZZ_SEEDS:+"$FUZZ_SEEDS"} -- \
    -max_total_time="${FUZZ_SECONDS:-600}" -timeout=60 -rss_limit_mb=4096 -max_len=40000 -len_control=0 \
    -artifact_prefix="fuzz/artifacts/$target/" -print_final_stats=1 </dev/null
done
