"""Runs each workload in tryst and in a peer, in turns on one core, and prints their ratio."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PROCESSES = 1000
ROUNDS = 5


def output(*command: object) -> str:
    quiet = {**os.environ, "SYSTEMC_DISABLE_COPYRIGHT_MESSAGE": "1"}
    return subprocess.check_output([str(word) for word in command], env=quiet, text=True)


def tryst_rate(tryst: str, model: str, counted: str, operations: int) -> float:
    """Unlike the peers' figures, this includes making the processes."""
    settings = ["--set", f"processes={PROCESSES}", "--set", f"operations={operations}"]
    summary = json.loads(output(tryst, "run", HERE / f"{model}.toml", "--json", *settings))
    return float(summary["counts"][counted] / summary["run"]["wall_seconds"])


def main(tryst: str, systemc: str) -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peers = [
        ("built-in", "", 10_000_000, "SystemC", [systemc], 10_000_000),
        ("Lua", "-lua", 3_000_000, "SimPy", [sys.executable, str(HERE / "peer.py")], 300_000),
    ]
    print("| workload | actors | tryst, M/s | peer | peer, M/s | ratio |\n|---|---|---|---|---|---|")
    for actors, suffix, operations, peer, command, peer_operations in peers:
        for workload, counted in [("ring", "transfers"), ("hold", "delays")]:
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours.append(tryst_rate(tryst, workload + suffix, counted, operations) / 1e6)
                theirs.append(float(output(*command, workload, PROCESSES, peer_operations)) / 1e6)
            own, other = statistics.median(ours), statistics.median(theirs)
            print(
                f"| {workload} | {actors} | {own:.1f} | {peer} | {other:.2f} | {own / other:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
