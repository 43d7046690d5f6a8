"""Makes DataFrames of what the command writes. Only this module needs pandas."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from . import _native

try:
    import numpy as np
    import pandas as pd
except ImportError as error:
    raise ImportError("tryst's tables need pandas; `pip install pandas`, or use `run.summary`") from error


def of_rows(rows: Iterable[Mapping[str, Any]], columns: list[str]) -> pd.DataFrame:
    """A frame that has these columns first, even if there are no rows."""
    frame = pd.DataFrame(list(rows))
    return frame.reindex(columns=columns + [name for name in frame.columns if name not in columns])


def of_lines(path: Path, name: str | None = None, statistic: str | None = None) -> pd.DataFrame:
    """The columns `time`, `actor`, `name` and `value` of a file of records or a timeline."""
    with without_collecting():
        times, actors, names, (form, values) = _native.read_columns(path, name, statistic)
    column = np.fromiter(values, object, len(values)) if form == "object" else np.frombuffer(values, form)

    def categories(codes: bytearray, texts: list[str]) -> Any:
        return pd.Categorical.from_codes(np.frombuffer(codes, np.int32), pd.Index(texts))

    return pd.DataFrame(
        {
            "time": np.frombuffer(times),
            "actor": categories(*actors),
            "name": categories(*names),
            "value": pd.Series(column, dtype=form, copy=False),
        },
        copy=False,
    )


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """The collector would visit a growing list of records again and again, though they have no cycles."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


def of_sheet(path: Path, text_columns: list[str]) -> pd.DataFrame:
    """Reads one of tryst's CSV files, without the `'` that protects text from a spreadsheet."""
    frame = pd.read_csv(path, dtype=object, keep_default_na=False, na_values=[""])
    for name in frame:
        frame[name] = as_text(frame[name]) if name in text_columns else as_plainest(frame[name])
    return frame.rename(columns=lambda name: name.removeprefix("'"))


def as_text(cells: pd.Series[Any]) -> pd.Series[Any]:
    return cells.map(lambda cell: cell.removeprefix("'"), na_action="ignore")


def as_plainest(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Unlike `read_csv`, this keeps every digit of a float and of a seed."""
    for dtype in (np.int64, np.uint64, np.float64):
        with contextlib.suppress(ValueError, OverflowError, TypeError):
            return cells.astype(dtype)
    return cells == "true" if cells.isin(["true", "false"]).all() else as_text(cells)


def pooled_steps(levels: pd.DataFrame, is_share: bool) -> pd.DataFrame:
    """The sum of the actors' levels at each time that it changes, or for shares their mean."""
    last = levels.drop_duplicates(["time", "actor"], keep="last")
    value = last["value"].astype(float)
    actors = last["actor"].nunique()
    if actors > 1:
        value = (value - value.groupby(last["actor"], observed=True).shift(fill_value=0.0)).cumsum()
    steps = pd.DataFrame({"time": last["time"], "value": value / actors if is_share else value})
    return steps.drop_duplicates("time", keep="last").reset_index(drop=True)


def edges_of(start: float, end: float, every: float) -> Any:
    """The bounds of intervals from `start` to `end`. The last may be shorter."""
    count = max(1, int(np.ceil((end - start) / every - 1e-9)))
    return np.append(start + every * np.arange(count), end)


def level_by_interval(steps: pd.DataFrame, edges: Any) -> pd.DataFrame:
    times = np.union1d(edges, steps["time"][steps["time"].between(edges[0], edges[-1])])
    # A level is 0 until it is first set.
    values = np.append(0.0, steps["value"])[np.searchsorted(steps["time"], times, side="right")]
    if len(times) == 1:
        return pd.DataFrame({"time": times, "mean": values, "min": values, "max": values})
    firsts = np.searchsorted(times, edges[:-1])
    return pd.DataFrame(
        {
            "time": edges[:-1],
            "mean": np.add.reduceat(values[:-1] * np.diff(times), firsts) / np.diff(edges),
            "min": np.minimum.reduceat(values[:-1], firsts),
            "max": np.maximum.reduceat(values[:-1], firsts),
        }
    )


def samples_by_interval(samples: pd.DataFrame, edges: Any) -> pd.DataFrame:
    within = samples[samples["time"] >= edges[0]]
    interval = np.searchsorted(edges[1:-1], within["time"], side="right")
    figures = (
        within["value"].groupby(interval).agg(["mean", "min", "max", "count"]).reindex(range(len(edges) - 1))
    )
    figures.insert(0, "time", edges[:-1])
    return pd.DataFrame(figures.fillna({"count": 0}).astype({"count": int}))
