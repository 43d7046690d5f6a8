"""Compares the instructions that two builds of tryst take for each benchmark model, and their digests.

usage: instructions.py OLD_BINARY NEW_BINARY [WORD]...

It needs valgrind. Unlike a time, a count does not depend on what else the machine is doing.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

CONFIGS = Path(__file__).resolve().parent.parent.parent / "configs"
# Each is large enough that starting the program counts for little.
RUNS = [
    "bench/ring operations=2000000",
    "bench/ring n=100000 operations=100000",
    "bench/ring-rewires operations=2000000",
    "bench/hold operations=1000000",
    "bench/choice operations=500000",
    "bench/choice n=10000 operations=300000",
    "bench/mm1 n=300000",
    "bench/ring-lua operations=500000",
    "bench/hold-lua operations=500000",
    "bench/tasks operations=100000",
    "bench/metro operations=500000",
    "bench/metro-rust operations=500000",
    "bench/edf duration=100000",
    "bench/can milliseconds=10000",
    "video/model frames=2000",
    "bench/waiting operations=100000",
    "bench/noc cycles=2000",
    "bench/phold n=1000 duration=100",
    "bench/pairs operations=500000",
    "bench/stream operations=500000",
    "bench/steps n=200000",
    "gallery/bank horizon=200000",
    "gallery/shop horizon=100000",
]


def count(binary: str, run: str) -> tuple[int, str]:
    """The instructions that a run takes, and its digest."""
    model, *params = run.split()
    command = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null", binary]
    command += ["run", f"{CONFIGS}/{model}.toml", "--json", *(f"--set={param}" for param in params)]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    (instructions,) = re.findall(r"I +refs: +([\d,]+)", ran.stderr)
    return int(instructions.replace(",", "")), json.loads(ran.stdout)["digest"]


def main(old: str, new: str, *wanted: str) -> None:
    # On one core, no run spreads over threads.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| run | old, millions | new, millions | change | digest |\n|---|---|---|---|---|")
    for run in RUNS:
        if wanted and not any(word in run for word in wanted):
            continue
        (before, old_digest), (after, new_digest) = count(old, run), count(new, run)
        digest = "same" if old_digest == new_digest else "DIFFERS"
        cells = [run, f"{before / 1e6:,.0f}", f"{after / 1e6:,.0f}", f"{after / before - 1:+.1%}", digest]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
