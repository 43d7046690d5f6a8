"""Plots what scheduling delay does to the control loop of control.toml.

Usage: python plot.py PICTURE [TRYST]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

MODEL = Path(__file__).with_name("control.toml")
CASES = {
    "control goes first, 60% video load": ["priority=2", "load=0.6"],
    "video goes first, 40% load": ["priority=0", "load=0.4"],
    "video goes first, 60% load": ["priority=0", "load=0.6"],
}


def angles(tryst: str, settings: list[str]) -> dict[float, float]:
    """The arm's angle, by time."""
    with tempfile.TemporaryDirectory() as folder:
        command = [tryst, "run", str(MODEL), "--trust", "--out", folder]
        subprocess.run(command + [f"--set={own}" for own in settings], stdout=subprocess.DEVNULL, check=True)
        records = map(json.loads, Path(folder, "records.jsonl").read_text().splitlines())
    return {record["time"]: record["value"] for record in records if record["name"] == "angle"}


def main(picture: str, tryst: str = "tryst") -> None:
    figure, axes = plt.subplots(figsize=(7, 3.5), layout="constrained")
    axes.axhline(1, color="grey", linewidth=0.7)
    for label, settings in CASES.items():
        course = angles(tryst, settings)
        axes.plot(list(course), list(course.values()), label=label)
    axes.set(xlabel="time (ms)", ylabel="angle (rad)")
    axes.margins(x=0)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
