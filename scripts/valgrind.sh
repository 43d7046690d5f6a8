#!/usr/bin/env bash
# Runs the tests of Lua under valgrind's memcheck, and fails on any bad access, use of an unset value or leak.
# It needs Debian's valgrind.
#
#   scripts/valgrind.sh          the quick form, which CI runs
#   scripts/valgrind.sh full     every test that is about scripts
#   scripts/valgrind.sh NAME...  the tests of the suite whose names contain one of these
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-quick}" in
quick)
  filters=(lua::a_guard lua::a_large_parameter lua::a_modal_model lua::an_occupation lua::the_test_of_a_filtered_get
    sandbox::a_callback_cannot sandbox::a_table_that_is_sent sandbox::closing_a_coroutine sandbox::only_the_kernel
    sandbox::tables_are_traversed scripts::every_process_is_unwound)
  ;;
full) filters=(lua:: sandbox:: scripts:: modules:: resources:: tasks:: firing:: topology:: multiway::) ;;
*) filters=("$@") ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Lua's blocks come from Rust's allocator, which in the suite is mimalloc. Memcheck would see only the large regions
# that mimalloc maps, so this has valgrind replace its four entry points with the C library's allocator.
cc -shared -fPIC -O1 -o "$scratch/allocator.so" -x c - <<'C'
#include <malloc.h>
#include <string.h>
#include <valgrind/valgrind.h>

#define REPLACE(name) I_REPLACE_SONAME_FNNAME_ZU(NONE, name)

void *REPLACE(mi_malloc_aligned)(size_t size, size_t alignment) { return memalign(alignment, size); }

void *REPLACE(mi_zalloc_aligned)(size_t size, size_t alignment) {
  void *block = memalign(alignment, size);
  return block ? memset(block, 0, size) : NULL;
}

void *REPLACE(mi_realloc_aligned)(void *old, size_t size, size_t alignment) {
  size_t kept = malloc_usable_size(old);
  void *block = memalign(alignment, size);
  if (!block) return NULL;
  memcpy(block, old, kept < size ? kept : size);
  free(old);
  return block;
}

void REPLACE(mi_free)(void *block) { free(block); }
C

cargo test --locked --no-run --lib --test suite --message-format json-render-diagnostics >"$scratch/built"

# usage: check PROGRAM FILTER...
check() {
  local program filter blocks
  program=$(grep -o "\"executable\":\"[^\"]*/$1-[0-9a-f]*\"" "$scratch/built" | cut -d '"' -f 4)
  shift
  for filter; do
    "$program" --list "$filter" >"$scratch/listed"
    grep -q ': test$' "$scratch/listed" || { echo "no test is named $filter" >&2 && exit 1; }
  done
  # Valgrind runs one thread at a time, so more would gain nothing. Some tests need their timer thread to get its turn.
  LD_PRELOAD=$scratch/allocator.so valgrind --log-file="$scratch/log" --error-exitcode=1 --fair-sched=yes \
    --child-silent-after-fork=yes --num-callers=30 --leak-check=full --show-leak-kinds=definite \
    --errors-for-leak-kinds=definite "$program" --test-threads=1 "$@" || { cat "$scratch/log" >&2 && exit 1; }
  grep -E 'total heap usage|ERROR SUMMARY' "$scratch/log"
  # Opening a single Lua state takes hundreds of blocks. Without the replacement, memcheck sees a few dozen in all.
  blocks=$(sed -n 's/.*total heap usage: \([0-9,]*\) allocs.*/\1/p' "$scratch/log" | tr -d ,)
  [ "$blocks" -ge 2000 ] || { echo "memcheck saw only $blocks blocks, so it does not see Lua's" >&2 && exit 1; }
}

check tryst_lua vm::
check suite "${filters[@]}"
