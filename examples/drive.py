"""Drives runs from Python: finds how many counters a branch needs. Takes the `tryst` command's path."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

MODEL = Path(__file__).parent.parent / "configs/branch/model.toml"


def mean_wait(tryst: str, counters: int, seed: int) -> float:
    command = [tryst, "run", str(MODEL), "--json", "--seed", str(seed), "--set", f"counters={counters}"]
    summary = json.loads(subprocess.check_output(command))
    return float(summary["stats"]["counter.wait"]["mean"])


def main(tryst: str = "tryst") -> None:
    for counters in range(3, 10):
        wait = statistics.mean(mean_wait(tryst, counters, seed) for seed in range(1, 6))
        print(f"{counters} counters: a mean wait of {wait:.2f}")
        if wait < 0.2:
            print(f"{counters} are enough")
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
