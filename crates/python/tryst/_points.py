"""Writes the points of a sweep as the CSV file that `tryst sweep --points` reads."""

from __future__ import annotations

import csv
import io
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import ModelError
from ._study import LABEL_COLUMNS
from ._values import Converter

Settings = Mapping[str, Any]


def as_csv(
    points: Mapping[str, Settings] | Iterable[Settings] | None,
    vary: Mapping[str, Iterable[Any]],
    defaults: Settings,
    converter: Converter,
) -> str:
    """Combines each point with each value of each of `vary`. `defaults` are the model's parameters."""
    label = next(name for name in LABEL_COLUMNS if name not in defaults)
    rows = [dict(row) for row in listed(points, label)]
    for name, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ModelError(f"`vary` needs a list of values for `{name}`")
        rows = [{**row, name: value} for row, value in itertools.product(rows, values)]
    if not rows:
        raise ModelError("the sweep has no points")
    names = list(dict.fromkeys(name for row in rows for name in row))

    def cell(name: str, value: Any) -> str:
        if name not in defaults and name != "mapping" and isinstance(value, str):
            return value
        if value is None or (isinstance(value, float) and math.isnan(value)):
            # The tables then show the value that the point has.
            value = defaults.get(name)
            if not isinstance(value, (int, float)):
                return ""
        return str(value) if name == "mapping" and name not in defaults else converter.setting(name, value)

    # A header is known by the name of a parameter, or by this one.
    if set(names) <= {label}:
        names.append("mapping")
    text = io.StringIO()
    sheet = csv.writer(text, delimiter=";", lineterminator="\n")
    sheet.writerow(names)
    sheet.writerows([cell(name, row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def listed(points: Any, label: str) -> Iterable[Settings]:
    if points is None:
        return [{}]
    if hasattr(points, "itertuples"):
        return list((points.reset_index() if any(points.index.names) else points).to_dict("records"))
    if not isinstance(points, Mapping):
        rows = list(points)
        # A row with no cell would be skipped.
        return rows if all(rows) else [{label: str(number), **row} for number, row in enumerate(rows, 1)]
    for name, settings in points.items():
        if not isinstance(settings, Mapping):
            raise ModelError(
                f"the point `{name}` must be a dict of parameters; for a list of values, use `vary`"
            )
        if not str(name).strip() or str(name).startswith("# "):
            raise ModelError(f"`{name}` cannot name a point, since it reads as a blank or a comment")
    return [{label: str(name), **settings} for name, settings in points.items()]
