"""Prints the seconds that the installed Python package takes for one workload."""

import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

import tryst

GALLERY = Path(__file__).parents[2] / "configs/gallery/python"


def prepare(workload: str, subject: str, size: int) -> Callable[[], object]:
    if workload == "gallery":
        model: tryst.Model = runpy.run_path(str(GALLERY / f"{subject}.py"))["model"]
        model.tables["model"]["stop_time"] = size
        return model.run
    value = "rand.uniform()" if subject == "numbers" else "{ id = n, wait = rand.uniform() }"
    model = tryst.Model()
    model.actor("a", code=f"for n = 1, {size} do delay(rand.exponential(1)) record('x', {value}) end")
    run = model.run()
    if workload == "records":
        return lambda: run.records
    return lambda: pd.read_json(run.folder / "records.jsonl", lines=True)


work = prepare(sys.argv[1], sys.argv[2], int(sys.argv[3]))
began = time.perf_counter()
work()
print(time.perf_counter() - began)
