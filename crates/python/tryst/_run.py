"""The result of one run."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._command import execute
from ._errors import Error, ResultWarning
from ._result import Result, framed

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
FIGURES = ["count", "mean", "min", "max", "sum", "sd", "p50", "p90", "p95", "p99", "last"]
OPEN_FIGURES = ["open", "oldest", "open_sum"]
MOST_INTERVALS = 10_000_000


class Run(Result):
    """A run's result folder. Its tables are read when they are first used."""

    def __init__(self, folder: Path, trace_again: Callable[[], Run] | None = None) -> None:
        """`trace_again` repeats the run with a whole trace, unless the folder has one or the model is unknown."""
        self.folder = folder
        self.summary: dict[str, Any] = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        """All that `tryst run --json` prints."""
        if self.summary["run"]["format"] > FORMAT:
            raise Error(f"a later version of tryst wrote `{folder}`; upgrade to open it")
        self._trace_again = trace_again

    def __repr__(self) -> str:
        return f"<tryst.Run of {self.summary['run']['model']}: {self.end} at time {self.time}, digest {self.digest}>"

    def _repr_html_(self) -> str:
        return framed(self.report())

    @property
    def digest(self) -> str:
        """A hash of all that happened. One model and seed give one digest."""
        return str(self.summary["digest"])

    @property
    def end(self) -> str:
        """How the run ended, such as "finished" or "stop_time". "deadlock" says that nothing more could happen."""
        return str(self.summary.get("end", "error"))

    @property
    def time(self) -> float:
        return float(self.summary["time"])

    @property
    def time_unit(self) -> str | None:
        return self.summary.get("unit")

    @property
    def warnings(self) -> list[str]:
        return list(self.summary.get("warnings", []))

    @property
    def cycle(self) -> list[str]:
        """The tasks that wait for each other in a circle, if any do."""
        return list(self.summary.get("cycle", []))

    @property
    def ok(self) -> bool:
        """Whether it came to its end, with every requirement met, no property broken and no circle of waits."""
        are_met = all(requirement["met"] for requirement in self.summary.get("requirements", []))
        hold = all(own["holds"] for own in self.summary.get("properties", []))
        return are_met and hold and not self.cycle and self.end not in ("error", "paused", "interrupted")

    def _table(self, key: str, columns: list[str]) -> pd.DataFrame:
        from . import _frames

        return _frames.of_rows(self.summary.get(key, []), columns)

    @cached_property
    def stats(self) -> pd.DataFrame:
        """A row for each statistic. `open` counts the waits that had not ended, which `mean` leaves out."""
        from . import _frames

        rows = ({"statistic": name, **figures} for name, figures in self.summary.get("stats", {}).items())
        frame = _frames.of_rows(rows, ["statistic", "kind", *FIGURES, *OPEN_FIGURES])
        frame = frame.fillna(dict.fromkeys(OPEN_FIGURES, 0)).astype(dict.fromkeys(FIGURES, float))
        return frame.astype({"count": int, "open": int}).set_index("statistic")

    @cached_property
    def requirements(self) -> pd.DataFrame:
        return self._table("requirements", ["name", "met", "figure", "comparison", "limit", "value", "slack"])

    @cached_property
    def properties(self) -> pd.DataFrame:
        return self._table("properties", ["name", "holds", "time", "why"])

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """A row for each real-time task and frame, the worst first."""
        return self._table("tasks", ["name", "worst", "deadline", "missed"])

    @cached_property
    def blocked(self) -> pd.DataFrame:
        """A row for each task that was left waiting."""
        return self._table("blocked", ["actor", "waits", "on", "where"])

    @cached_property
    def records(self) -> pd.DataFrame:
        """The columns `time`, `actor`, `name` and `value`, in the order of the output."""
        from . import _frames

        return _frames.of_lines(self.folder / "records.jsonl")

    def recorded(self, name: str) -> pd.DataFrame:
        """The records of one name. If their values are dicts, each field is a column."""
        from . import _frames

        frame = _frames.of_lines(self.folder / "records.jsonl", name).drop(columns="name")
        if len(frame) and all(isinstance(value, dict) for value in frame["value"]):
            return frame[["time", "actor"]].join(_frames.of_rows(frame["value"], []), rsuffix="_value")
        return frame

    @cached_property
    def _traced(self) -> Run:
        if self._trace_again is None:
            if not (self.folder / "timeline.jsonl").exists():
                raise Error(f"`{self.folder}` has no timeline; run the model with `trace=True`, or `--trace`")
            return self
        again = self._trace_again()
        if again.digest != self.digest:
            raise Error(
                "a second run, made to trace it, gave another result; has one of the model's files changed?"
            )
        return again

    @cached_property
    def events(self) -> pd.DataFrame:
        """Each Metro II event that was notified."""
        from . import _frames

        with (self._traced.folder / "events.jsonl").open(encoding="utf-8") as lines:
            return _frames.of_rows(map(json.loads, lines), ["iteration", "time", "event"])

    def _figures(self, name: str) -> dict[str, Any]:
        stats: dict[str, dict[str, Any]] = self.summary.get("stats", {})
        if name not in stats:
            raise Error(f"there is no statistic `{name}`; {_native.hint(name, list(stats))}")
        return stats[name]

    def samples(self, name: str) -> pd.DataFrame:
        """Each sample of a statistic, with its `time`, `actor` and `value`. It warns if some waits are open."""
        from . import _frames

        figures = self._figures(name)
        if figures["kind"] != "samples":
            raise Error(f"`{name}` is a level, which has no samples; use `series`")
        frame = _frames.of_lines(self._traced.folder / "timeline.jsonl", "sample", name).drop(columns="name")
        if figures.get("open"):
            left_out = (
                f"{figures['open']} waits that had not ended, the oldest of age {figures['oldest']:.5g}"
            )
            warnings.warn(f"the samples of `{name}` leave out {left_out}", ResultWarning, stacklevel=2)
        if len(frame) < figures["count"]:
            found = f"{len(frame)} of the {figures['count']} samples of `{name}`"
            warnings.warn(f"the trace has only {found}", ResultWarning, stacklevel=2)
        return frame

    def series(self, name: str, every: float | str | None = None) -> pd.DataFrame:
        """A statistic over time.

        With `every`, it has a row for each interval of that length: its first `time`, and the `mean`, `min` and
        `max` in it. A level's mean is weighted by time. Without, it has the `time` and `value` of each change.
        """
        from . import _frames

        is_level = self._figures(name)["kind"] == "level"
        if is_level:
            own_name = name.removesuffix(" (level)")
            levels = _frames.of_lines(self._traced.folder / "timeline.jsonl", "level", own_name)
            frame = _frames.pooled_steps(levels, is_share=name.endswith(".utilisation"))
        else:
            frame = self.samples(name)[["time", "value"]]
        if every is None:
            return frame
        length = _native.read_time(every, self.time_unit or "") if isinstance(every, str) else every
        start, end = self.summary["window"]["from"], self.summary["window"]["to"]
        if length is None or not length > (end - start) / MOST_INTERVALS:
            raise Error(
                f"`every` must be a time such as 15 or '15min' that gives at most {MOST_INTERVALS} rows"
            )
        edges = _frames.edges_of(start, end, min(length, max(end - start, 1.0)))
        return (
            _frames.level_by_interval(frame, edges) if is_level else _frames.samples_by_interval(frame, edges)
        )

    def report(self) -> Path:
        """Writes the run's page into its folder, and gives its path."""
        execute(["report", "--", self.folder]).checked()
        return self.folder / "report.html"

    def export(self, format: Literal["perfetto", "vcd", "btf", "csv"]) -> list[Path]:
        """Writes the run for another tool, and gives the files."""
        folder = self.folder if format == "csv" else self._traced.folder
        printed = execute(["export", f"--format={format}", "--", folder]).checked()
        for note in printed.notes:
            warnings.warn(note, ResultWarning, stacklevel=2)
        return [Path(line) for line in printed.text.splitlines()]

    def diff(self, other: Run) -> str:
        """Says where two runs first part, and how their figures differ."""
        printed = execute(["diff", "--", self.folder, other.folder])
        return (printed.checked() if printed.errors else printed).text
