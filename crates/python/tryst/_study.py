"""The result of a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error
from ._result import Result, framed

if TYPE_CHECKING:
    import pandas as pd

# What the column that names the points may be called.
LABEL_COLUMNS = ["point", "label", "name", "scenario", "variant", "case", "design"]
# These figures are not averaged over the seeds, so they have no interval.
EXTREMES = (".max", ".oldest", ".min", ".slack")
CAUTIONS = ["unmet", "open", "oldest", "deadlocked", "warned"]


class Study(Result):
    """A sweep's folder. A point is one setting of the parameters, and has a run for each seed."""

    def __init__(self, folder: Path, text: str = "") -> None:
        (folder / "table.csv").stat()
        self.folder = folder
        self.text = text
        """The table and the remarks that the command has printed. It is empty for a folder that was opened."""

    def __repr__(self) -> str:
        return self.text.rstrip() or f"<tryst.Study in {self.folder}>"

    def _repr_html_(self) -> str:
        return framed(self.folder / "sweep.html")

    @property
    def warnings(self) -> list[str]:
        """The remarks on circles of waits, on the runs' warnings, and on figures that have not settled."""
        remarks = (line.partition(": ") for line in self.text.splitlines())
        return [remark for label, _, remark in remarks if label in ("warning", "deadlock")]

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: its point's settings, its `seed`, how it ended, and its figures."""
        from . import _frames

        return _frames.of_sheet(self.folder / "runs.csv", ["point", "end", "deadlock", "problems"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each point and figure, with its `mean` and its 95% interval from `low` to `high`."""
        from . import _frames

        return _frames.of_sheet(self.folder / "table.csv", ["point", "figure"])

    def compare(self, base: str | Mapping[str, Any]) -> pd.DataFrame:
        """Each other point's figures less those of `base`, which is a point's name or some of its settings.

        The runs are subtracted seed by seed, so the interval from `low` to `high` is that of the `difference`.
        """
        from . import _frames

        table, runs = self.table, self.runs
        settings = list(table.columns[: list(table.columns).index("figure")])
        figures = list(dict.fromkeys(table["figure"]))
        # Both files list the points in one order, and each point's runs begin with the first seed.
        point_of_run = (runs["seed"] == runs["seed"].iloc[0]).cumsum() - 1
        by_seed = [own.set_index("seed") for _, own in runs.groupby(point_of_run)]
        rows = [table.iloc[start : start + len(figures)] for start in range(0, len(table), len(figures))]
        first = find_point(base, [own.iloc[0][settings].to_dict() for own in rows])

        compared = []
        for point in (point for point in range(len(rows)) if point != first):
            for own, of_base in zip(rows[point].to_dict("records"), rows[first].to_dict("records")):
                figure, difference, margin = own["figure"], own["mean"] - of_base["mean"], float("nan")
                gaps = (by_seed[point][figure] - by_seed[first][figure]).dropna()
                if not figure.endswith(EXTREMES):
                    difference = gaps.mean()
                    if len(gaps) > 1:
                        margin = _native.students_t(len(gaps)) * gaps.sem()
                row = {name: own[name] for name in [*settings, "figure", "mean", *CAUTIONS] if name in own}
                row.update(
                    runs=len(gaps), base=of_base["mean"], base_open=of_base["open"], difference=difference
                )
                compared.append({**row, "low": difference - margin, "high": difference + margin})
        return _frames.of_rows(
            compared, [*settings, "figure", "runs", "base", "mean", "difference", "low", "high"]
        )


def find_point(wanted: str | Mapping[str, Any], points: list[dict[Any, Any]]) -> int:
    if not isinstance(wanted, Mapping):
        label = next((name for name in LABEL_COLUMNS if name in points[0]), None)
        names = [str(point[label]) for point in points] if label else []
        if wanted not in names:
            advice = _native.hint(str(wanted), names) if names else "give its settings, as in {'nurses': 3}"
            raise Error(f"there is no point `{wanted}`; {advice}")
        return names.index(wanted)
    found = [
        number for number, point in enumerate(points) if all(point.get(key) == wanted[key] for key in wanted)
    ]
    if len(found) != 1:
        raise Error(f"{len(found)} points have the settings {dict(wanted)}; give those of exactly one")
    return found[0]
