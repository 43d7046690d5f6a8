"""Measures each row's two sides in turns, on the same cores, and prints the table of docs/performance.md."""

import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import lasting
from programs import BY_DEFAULT, MODELS, ONE_THREAD, TWO_NODES, TWO_THREADS, Programs

ROUNDS = 5
MILLION = 1_000_000
NS, US, MS, BYTES, MIB = ("ns", 1e9), ("µs", 1e6), ("ms", 1e3), ("B", 1.0), ("MiB", 2.0**-20)
SPEED, COST = "as fast", "the cost"

# Each takes SimPy a few seconds.
GALLERY_HORIZONS = {
    "bank": MILLION, "car-wash": MILLION, "cinema": MILLION // 2, "fuel-station": 10 * MILLION,
    "latency": MILLION, "mesh": 10_000, "shop": MILLION,
}  # fmt: skip

Cost = Callable[[], float]
PROGRAMS = Programs(Path(sys.argv[1]))
tryst = PROGRAMS.tryst


@dataclass
class Row:
    """Both sides are costs. The ratio says how to compare them: as `SPEED` or as `COST`."""

    name: str
    own: Cost
    yardstick: str
    other: Cost
    ratio: str
    unit: tuple[str, float] = NS
    cores: int = 1


def each(counted: str, model: str, spread: str = ONE_THREAD, **params: object) -> Cost:
    def cost() -> float:
        run = tryst(model, spread, **params)
        return run.seconds / run.counts[counted]

    return cost


def each_job(model: str, resource: str, **params: object) -> Cost:
    def cost() -> float:
        run = tryst(model, ONE_THREAD, **params)
        return run.seconds / run.stats[f"{resource}.response"]["count"]

    return cost


def further(
    model: str, size: str, count: int, spread: str = ONE_THREAD, start: int = 1000, **params: object
) -> Cost:
    """The difference of two runs leaves out starting workers and making processes."""

    def seconds(value: int) -> float:
        return tryst(model, spread, **params, **{size: value}).seconds

    return lambda: (seconds(start + count) - seconds(start)) / count


def whole(model: str, spread: str = ONE_THREAD, **params: object) -> Cost:
    return lambda: tryst(model, spread, **params).seconds


def inverse(rate: Callable[..., float], *arguments: object) -> Cost:
    return lambda: 1 / rate(*arguments)


def bytes_each(model: str) -> float:
    """The difference of two runs leaves out what the program itself takes."""
    few, many = (tryst(model, n=n, operations=n).peak_bytes for n in (MILLION, 2 * MILLION))
    return (many - few) / MILLION


def noc_cycle() -> float:
    """It also checks that the two are the same model."""
    rate, latency = PROGRAMS.systemc_noc(8, 50_000)
    own = tryst("noc", cycles=10_000).stats["router.latency"]["mean"]
    if abs(own / latency - 1) > 0.01:
        raise RuntimeError(f"the mean latency is {own} in tryst and {latency} in SystemC")
    return 1 / rate


def edf_job() -> float:
    """It also checks that the two are the same model."""
    rate, response = PROGRAMS.systemc_edf(2 * MILLION)
    own = tryst("edf", duration=100_000).stats["cpu.response"]["mean"]
    if abs(own / response - 1) > 0.001:
        raise RuntimeError(f"the mean response is {own} in tryst and {response} in SystemC")
    return 1 / rate


@cache
def turns_in_ten_microseconds() -> int:
    run = tryst("phold", n=20, duration=2, work=MILLION)
    return round(10e-6 * MILLION * (run.counts["choices"] - run.counts["transfers"]) / run.seconds)


def phold(spread: str, has_work: bool = False) -> Cost:
    """Without the start, as the peers' figures are."""

    def seconds(duration: float) -> float:
        return tryst("phold", spread, duration=duration, work=has_work * turns_in_ten_microseconds()).seconds

    return lambda: seconds(10 if has_work else 20) - seconds(0)


def two_at_once(run: Cost) -> Cost:
    """What the machine's two cores can do at best: half the time of two runs that share nothing."""

    def cost() -> float:
        with ThreadPoolExecutor() as threads:
            return max(threads.map(lambda _: run(), range(2))) / 2

    return cost


def on_two_cores(name: str, run: Callable[[str], Cost]) -> list[Row]:
    best = two_at_once(run(ONE_THREAD))
    return [
        Row(f"{name}: two runs at once, each", best, "one thread", run(ONE_THREAD), SPEED, MS, 2),
        Row(f"{name} on 2 threads", run(TWO_THREADS), "two runs at once", best, SPEED, MS, 2),
        Row(f"{name} on 2 nodes", run(TWO_NODES), "two runs at once", best, SPEED, MS, 2),
    ]


def measured_once(rows: list[Row]) -> list[Row]:
    """For runs that take minutes. A side that several rows share is measured for the first of them."""
    once = {side: cache(side) for row in rows for side in (row.own, row.other)}
    return [replace(row, own=once[row.own], other=once[row.other]) for row in rows]


def tight(model: str, spread: str, how: str) -> Row:
    own, alone = whole(model, spread), whole(model)
    return Row(f"tight: {model} {how}", own, "one thread", alone, SPEED, MS, 2)


def exchange(how: str, cores: int) -> Row:
    own, trip = partial(PROGRAMS.exchange_with_systemc, 100_000), inverse(PROGRAMS.socket, 200_000)
    return Row(f"echo: an exchange with SystemC, {how}", own, "a bare round trip", trip, COST, US, cores)


def gallery(model: str, horizon: int) -> tuple[Cost, str, Cost, str, tuple[str, float]]:
    own = whole(f"../gallery/{model}", horizon=horizon)
    return own, "SimPy", partial(PROGRAMS.simpy_gallery, model, horizon), SPEED, MS


def gallery_in_python(model: str, horizon: int) -> Row:
    own, other = (
        partial(PROGRAMS.in_python, "gallery", model, horizon),
        partial(PROGRAMS.simpy_gallery, model, horizon),
    )
    return Row(f"Python: the gallery's {model}", own, "SimPy", other, SPEED, MS)


def frame_of(sort: str) -> Row:
    own, other = (partial(PROGRAMS.in_python, reader, sort, MILLION) for reader in ("records", "pandas"))
    return Row(f"Python: a DataFrame of 1,000,000 {sort}", own, "`pandas.read_json`", other, SPEED, MS)


def growth(shape: str) -> list[Row]:
    """The cost of a model at ten times its size. Each run is measured for both time and memory."""
    small = 5000 if shape == "parameters" else 20_000
    peaks: dict[int, int] = {}

    def seconds(n: int) -> float:
        table = {"pauses": f"[{'1,' * n}]"} if shape == "parameters" else {}
        run = tryst(f"growth/{shape}", n=n, **table)
        peaks[n] = run.peak_bytes
        return run.seconds

    name, large, yardstick = f"growth: {shape}", 10 * small, f"at {small:,}"
    return [
        Row(f"{name}, time", partial(seconds, large), yardstick, partial(seconds, small), COST, MS),
        Row(f"{name}, memory", lambda: peaks[large], yardstick, lambda: peaks[small], COST, MIB),
    ]


def rows() -> list[Row]:
    systemc, simpy = partial(inverse, PROGRAMS.systemc), partial(inverse, PROGRAMS.simpy)
    ring, trip = each("transfers", "ring"), inverse(PROGRAMS.zeromq, 30_000)
    choice, pair = each("transfers", "choice"), further("pairs", "operations", 30_000, TWO_NODES)
    waiting = partial(further, "waiting", "operations", MILLION, ONE_THREAD, 1000)
    bank = partial(partial, lasting.run, PROGRAMS, "../gallery/bank", "--set=horizon=5000000", "--out=out")
    # fmt: off
    return [
        Row("ring of 1,000", ring, "SystemC", systemc("ring", 1000, 20 * MILLION), SPEED),
        Row("ring of 20,000", each("transfers", "ring", n=20_000),
            "SystemC", systemc("ring", 20_000, 3 * MILLION), SPEED),
        Row("ring of 1,000 with `rewires`", each("transfers", "ring-rewires"), "without", ring, COST),
        Row("hold, 1,000", each("delays", "hold"), "SystemC", systemc("hold", 1000, 3 * MILLION), SPEED),
        Row("hold, 20,000", each("delays", "hold", n=20_000),
            "SystemC", systemc("hold", 20_000, MILLION), SPEED),
        Row("choice among 8", choice, "Go", inverse(PROGRAMS.go, 3 * MILLION), SPEED),
        Row("choice among 10,000", each("transfers", "choice", n=10_000), "among 8", choice, COST),
        Row("mm1", each("transfers", "mm1"), "SimPy", simpy("mm1", 1, 200_000), SPEED),
        Row("ring in Lua", each("transfers", "ring-lua"), "SimPy", simpy("ring", 1000, 200_000), SPEED),
        Row("hold in Lua", each("delays", "hold-lua"), "SimPy", simpy("hold", 1000, 500_000), SPEED),
        Row("gallery: the bank", *gallery("bank", MILLION)),
        Row("gallery: the machine shop", *gallery("shop", MILLION)),
        *(gallery_in_python(model, horizon) for model, horizon in GALLERY_HORIZONS.items()),
        frame_of("numbers"),
        frame_of("dicts"),
        Row("tasks: a turn among 100,000", further("tasks", "operations", MILLION // 2, n=100_000, start=100_000),
            "among 100", further("tasks", "operations", MILLION // 2), COST),
        Row("edf: a job", each_job("edf", "cpu"), "SystemC", edf_job, SPEED),
        Row("edf: the same", each_job("edf", "cpu"), "a rendezvous", ring, COST),
        Row("can: a frame", each_job("can", "bus"), "a rendezvous", ring, COST),
        Row("video: an event", each("events", "../video/model", frames=40_000), "a rendezvous", ring, COST),
        Row("metro: an event in Lua", each("events", "metro"), "a rendezvous", ring, COST),
        Row("metro: an event in Rust", each("events", "metro-rust"), "a rendezvous", ring, COST),
        Row("waiting: an iteration while 100,000 wait in vain", waiting(n=100_000),
            "while 100 do", waiting(), COST),
        Row("waiting: an iteration while 100,000 queue", waiting(n=100_000, queued="true"),
            "while 100 do", waiting(queued="true"), COST),
        Row("noc: a cycle of 8 by 8", further("noc", "cycles", 100_000), "SystemC", noc_cycle, SPEED, US),
        Row("ring of 1,000,000: start, one lap, end", whole("ring", n=MILLION, operations=MILLION),
            "30M local rendezvous", whole("ring", operations=30 * MILLION), COST, MS),
        Row("ring of 1,000,000: memory an actor", partial(bytes_each, "ring"),
            "the limit", lambda: 400, COST, BYTES),
        Row("ring of 1,000,000 in Lua: memory an actor", partial(bytes_each, "ring-lua"),
            "the limit", lambda: 2500, COST, BYTES),
        Row("pairs: a rendezvous across nodes", pair, "a ZeroMQ round trip", trip, COST, US, 2),
        Row("pairs: 1,000 at once", further("pairs", "operations", 3 * MILLION, TWO_NODES, n=1000),
            "one pair", pair, SPEED, US, 2),
        Row("stream: a value through a buffer of 1,000", further("stream", "operations", 3 * MILLION, TWO_NODES),
            "a ZeroMQ round trip", trip, SPEED, US, 2),
        Row("steps: a time step across nodes", further("steps", "n", 30_000, TWO_NODES),
            "a ZeroMQ round trip", trip, COST, US, 2),
        exchange("on one core", 1),
        exchange("on two cores", 2),
        *on_two_cores("phold", phold),
        *on_two_cores("slow phold", partial(phold, has_work=True)),
        *measured_once(on_two_cores("vehicle", partial(whole, "vehicle"))),
        tight("mm1", BY_DEFAULT, "by default"),
        tight("edf", BY_DEFAULT, "by default"),
        tight("mm1", TWO_NODES, "with `--nodes 2`"),
        Row("checkpoints: the bank, with one each second", bank("--checkpoint-every=1s"),
            "with none", bank("--checkpoint-every=1h"), COST, MS),
        Row("checkpoints: restore and save 1,000,000 Lua actors", partial(lasting.save_and_restore, PROGRAMS),
            "start them", partial(lasting.run, PROGRAMS, "sleepers", "--set=horizon=1"), COST, MS),
        *measured_once([Row("cluster: a sweep of 10,000 runs", partial(lasting.sweep, PROGRAMS, True),
            "on this machine", partial(lasting.sweep, PROGRAMS, False), SPEED, MS, 2)]),
        *(row for model in sorted(MODELS.glob("growth/*.toml")) for row in growth(model.stem)),
    ]
    # fmt: on


def measure(row: Row) -> str:
    turns = [(row.own(), row.other()) for _ in range(ROUNDS)]
    own, other = (statistics.median(side) for side in zip(*turns, strict=True))
    ratio = other / own if row.ratio == SPEED else own / other
    unit, scale = row.unit
    figures = [f"{float(f'{cost * scale:.3g}'):,g} {unit}" for cost in (own, other)]
    cells = [row.name, figures[0], f"{row.yardstick}: {figures[1]}", f"{ratio:.3g} × {row.ratio}"]
    return f"| {' | '.join(cells)} |"


def main(wanted: list[str]) -> None:
    cores = sorted(os.sched_getaffinity(0))
    print("| workload | tryst | yardstick | ratio |\n|---|---|---|---|")
    for row in rows():
        if not wanted or any(word in row.name for word in wanted):
            os.sched_setaffinity(0, cores[-row.cores :])
            print(measure(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[2:])
