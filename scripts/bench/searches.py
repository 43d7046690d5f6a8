"""Measures how good the designs of `tryst search` are, beside those of a blind search with the same budget.

Usage: searches.py TRYST [WORD...]. The rows on files from the field need ../shared.
"""

import csv
import json
import math
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
FIELD = ROOT.parent / "shared/field"
SEEDS = range(1, 21)
# Each model in configs/bench/search, with its two objectives.
SMALL_SPACES = {
    "buffers": ("total_capacity", "period"),
    "cores": ("energy.sum", "task[7].response.max"),
    "orders": ("cpu.response", "task[5].response.max+task[6].response.max"),
    "stages": ("latency", "energy.sum"),
}
HARMONIC_PERIODS = [1, 2, 5, 10, 20, 50, 100, 200]
ANY_PERIODS = [period for period in range(10, 361) if 720 % period == 0]

Point = tuple[float, ...]


def tryst(*words: object) -> Any:
    ran = subprocess.run(
        [sys.argv[1], *map(str, words), "--json"], capture_output=True, text=True, check=False
    )
    if ran.returncode not in (0, 3):
        sys.exit(ran.stderr)
    return json.loads(ran.stdout)


def search(*words: object) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return tryst("search", *words, "--out", folder)


def front(summary: Any) -> list[Point]:
    return [tuple(design["figures"].values()) for design in summary["front"]]


def best(summary: Any) -> float:
    """The one objective of the best design, or of the nearest."""
    design = summary["nearest"] or summary["front"][0]
    return float(*design["figures"].values())


def hypervolume(points: list[Point], true_front: list[Point]) -> float:
    """The area that the points beat, up to a corner a tenth of the true front's span beyond its worst values."""
    right, top = (max(axis) + 0.1 * (max(axis) - min(axis) or 1) for axis in zip(*true_front, strict=True))
    area = 0.0
    for x, y in sorted(points):
        if x < right and y < top:
            area += (right - x) * (top - y)
            top = y
    return area


def small_spaces() -> Iterator[str]:
    for name, goals in SMALL_SPACES.items():
        words = [ROOT / f"configs/bench/search/{name}.toml", *(f"--minimise={goal}" for goal in goals)]
        whole = search(*words, "--budget=100000")
        assert whole["complete"]
        designs, true_front = whole["designs"] + whole["discarded"], front(whole)
        shares = []
        for manner in ([], ["--blind"]):
            fronts = (
                front(search(*words, *manner, f"--budget={designs // 10}", f"--seed={seed}"))
                for seed in SEEDS
            )
            areas = [hypervolume(own, true_front) for own in fronts]
            shares.append(f"{statistics.median(areas) / hypervolume(true_front, true_front):.1%}")
        yield f"{name}: {designs:,} designs, {len(true_front)} on the front | {' | '.join(shares)}"


def meets_deadlines(tasks: list[tuple[int, float]]) -> bool:
    """The response-time test, under rate-monotonic priorities."""
    tasks = sorted(tasks)
    for rank, (period, cost) in enumerate(tasks):
        response, before = cost, 0.0
        while before < response <= period:
            before = response
            response = cost + sum(math.ceil(before / theirs) * work for theirs, work in tasks[:rank])
        if response > period:
            return False
    return True


def planted_model(periods: list[int], policy: str, seed: int) -> str:
    """Draws five tasks that load a core to 97% and are in time, eight times over, and shuffles them."""
    rng = random.Random(seed)
    tasks: list[tuple[int, float]] = []
    while len(tasks) < 40:
        # No task is small enough to fill a gap.
        weights = [rng.uniform(1, 3) for _ in range(5)]
        drawn = [(rng.choice(periods), 0.97 * weight / sum(weights)) for weight in weights]
        of_core = [(period, round(period * load, 6)) for period, load in drawn]
        if policy == "edf" or meets_deadlines(of_core):
            tasks += of_core
    rng.shuffle(tasks)
    actors = (
        f"t{n} = {{ kind = 'task', params = {{ period = {p}, cost = {c} }} }}"
        for n, (p, c) in enumerate(tasks)
    )
    return "\n".join([
        f"model.stop_time = {math.lcm(*periods)}",
        "requirements.deadlines = true",
        "search = { place = { 't*' = 'core' }, priorities = ['t*'] }",
        f"[actors]\ncore = {{ kind = 'processor', count = 8, params.policy = '{policy}' }}",
        *actors,
    ])  # fmt: skip


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def planted() -> Iterator[str]:
    cases = [("EDF", ANY_PERIODS, "edf"), ("priorities, periods of a car", HARMONIC_PERIODS, "priority")]
    for name, periods, policy in [*cases, ("priorities, divisors of 720", ANY_PERIODS, "priority")]:
        found, seconds = [0, 0], []
        for seed in range(5):
            with tempfile.NamedTemporaryFile("w", suffix=".toml") as model:
                model.write(planted_model(periods, policy, seed))
                model.flush()
                before = processor_seconds()
                summary = search(model.name, "--jobs=1")
                seconds.append(processor_seconds() - before)
                found[0] += len(summary["front"])
                found[1] += len(search(model.name, "--blind", "--budget=100")["front"])
        yield f"planted, {name} | {found[0]} of 5, in at most {max(seconds):.2g} s | {found[1]} of 5"


def graphs() -> Iterator[str]:
    platform = ["--platform", ROOT / "configs/realtime/parts/quad.toml"]
    for graph in sorted(FIELD.glob("sdf3-*/*.xml")):
        words = [graph, *platform, "--place=*=core", "--minimise=period"]
        # On one core the period is all the work, and with a processor for each actor it is the graph's own limit.
        work = best(search(*words, "--only-on=*=core[0]", "--budget=1"))
        bound = max(work / 4, tryst("run", graph)["stats"]["period"]["mean"])
        words.append("--priorities=*")
        own, blind = (best(search(*words, "--budget=30", *manner)) for manner in ([], ["--blind"]))
        longer = own if own <= bound else best(search(*words, "--budget=300"))
        yield f"{graph.stem}: bound {bound:,.7g}; ten times the budget {longer:,.7g} | {own:,.7g} | {blind:,.7g}"


def waters() -> Iterator[str]:
    model = FIELD / "amalthea/waters2019-mapped.amxmi"
    misses = []
    for manner in ([], ["--blind"]):
        summary = search(
            model, "--place=*=*", "--priorities=*", "--minimise=missed_deadlines", "--budget=300", *manner
        )
        misses.append(f"{best(summary):,.0f}")
    yield f"WATERS: misses, {tryst('run', model)['missed_deadlines']:,} as published | {' | '.join(misses)}"


def can() -> Iterator[str]:
    with (FIELD / "dbc/ford-classic-500k-bounds.csv").open() as file:
        rows = list(csv.DictReader(file))
    words = [
        FIELD / "dbc/ford_lincoln_base_pt.dbc",
        "--set=fd=false",
        "--set=bitrate=500000",
        "--set=duration=300ms",
    ]
    shares = []
    for manner in ([], ["--blind"]):
        own = []
        for row in [*rows[::15], rows[-1]]:
            goal = f"--maximise={row['frame']}.response.max"
            own.append(
                best(search(*words, "--offsets=*", goal, "--budget=30", *manner))
                * 1e3
                / float(row["bound_ms"])
            )
        shares.append(f"{min(own):.1%} to {max(own):.1%}")
    yield f"CAN: 11 frames' responses, of their bounds | {' | '.join(shares)}"


def main(wanted: list[str]) -> None:
    print("| case | `tryst search` | with `--blind` |\n|---|---|---|")
    groups: list[Callable[[], Iterator[str]]] = [small_spaces, planted, graphs, waters, can]
    for group in groups:
        if not wanted or any(word in group.__name__ for word in wanted):
            for row in group():
                print(f"| {row} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[2:])
