"""Times `tryst explore` beside spin, on the same protocols.

Usage: explorer.py TRYST [WORD...]. spin's time includes making and compiling its verifier.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
TURNS = 3


class Case(NamedTuple):
    name: str
    model: str
    settings: list[str]
    twin: str
    definitions: list[str]


CASES = [
    Case(
        "explore: 12 cured philosophers",
        "configs/philosophers-untimed.toml",
        ["n=12", "cured=true"],
        "scripts/bench/philosophers.pml",
        ["N=12"],
    ),
    Case(
        "explore: Raft's election, with 3 nodes, 3 terms and loss",
        "configs/protocols/raft-election.toml",
        ["n=3", "terms=3"],
        "tests/spin/raft-election.pml",
        ["TERMS=3", "BUG=0"],
    ),
]


def output(folder: str, *words: object) -> str:
    return subprocess.run([*map(str, words)], cwd=folder, capture_output=True, text=True, check=True).stdout


def states_of_tryst(case: Case, folder: str) -> int:
    settings = (f"--set={setting}" for setting in case.settings)
    verdict = json.loads(
        output(folder, Path(sys.argv[1]).resolve(), "explore", ROOT / case.model, "--json", *settings)
    )
    assert verdict["exhaustive"], verdict["text"]
    return int(verdict["states"])


def states_of_spin(case: Case, folder: str) -> int:
    output(folder, "spin", "-a", *(f"-D{own}" for own in case.definitions), ROOT / case.twin)
    output(folder, "gcc", "-O2", "-w", "-DSAFETY", "-o", "pan", "pan.c")
    verdict = output(folder, "./pan", "-m1000000")
    stored = re.search(r"(\S+) states, stored", verdict)
    assert stored and "errors: 0" in verdict and not re.search("too small|not completed", verdict), verdict
    return round(float(stored[1]))


def row(case: Case) -> str:
    seconds: list[list[float]] = [[], []]
    states = [0, 0]
    for _ in range(TURNS):
        for side, prove in enumerate([states_of_tryst, states_of_spin]):
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                states[side] = prove(case, folder)
                seconds[side].append(time.perf_counter() - began)
    own, spins = map(statistics.median, seconds)
    cells = [
        f"{own:.3g} s, {states[0]:,} states",
        f"{spins:.3g} s, {states[1]:,} states",
        f"{own / spins:.3g} × the cost" if own > spins else f"{spins / own:.3g} × as fast",
    ]
    return " | ".join([case.name, *cells])


def main(wanted: list[str]) -> None:
    print("| protocol | tryst | spin | ratio |\n|---|---|---|---|")
    for case in CASES:
        if not wanted or any(word in case.name for word in wanted):
            print(f"| {row(case)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[2:])
