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


def iteration_seconds(tryst: str, waiting: int, queued: str) -> float:
    """The difference of two runs leaves out making the processes."""

    def seconds(iterations: int) -> float:
        settings = [f"processes={waiting}", f"operations={iterations}", f"queued={queued}"]
        flags = [word for setting in settings for word in ("--set", setting)]
        summary = json.loads(output(tryst, "run", HERE / "waiting.toml", "--json", *flags))
        return float(summary["run"]["wall_seconds"])

    return (seconds(1_000_001) - seconds(1)) / 1_000_000


def compare_waiting(tryst: str) -> None:
    print("\n| they wait | µs with 100 | µs with 100,000 | ratio |\n|---|---|---|---|")
    for label, queued in [("for a partner that never comes", "false"), ("in turn for one server", "true")]:
        rounds = [[iteration_seconds(tryst, n, queued) * 1e6 for n in (100, 100_000)] for _ in range(ROUNDS)]
        few, many = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(f"| {label} | {few:.1f} | {many:.1f} | {many / few:.1f} |", flush=True)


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
    compare_waiting(tryst)


if __name__ == "__main__":
    main(*sys.argv[1:])
