"""Turns Python's values into those of a model file. A DataFrame or a function becomes a file beside the model."""

from __future__ import annotations

import csv
import datetime
import hashlib
import io
import math
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _toml
from ._errors import ModelError


class Converter:
    def __init__(
        self, place_function: Callable[[Converter, str, Any], str], saved_as: Path | None = None
    ) -> None:
        """`place_function` makes the `file.py:name` of a function. `saved_as` is the model's file, if it gets one."""
        self.files: dict[str, str] = {}
        self.place_function = place_function
        self.saved_as = saved_as

    def add_file(self, name: str, ending: str, text: str) -> str:
        """The name that it gives depends on the text, so that two files never share one."""
        stem = re.sub(r"\W", "_", f"{self.saved_as.stem}_{name}" if self.saved_as else name)
        path = f"{stem}_{hashlib.sha256(text.encode()).hexdigest()[:8]}{ending}"
        self.files[path] = text
        return path

    def convert(self, name: str, value: Any) -> Any:
        if hasattr(value, "to_frame"):
            value = value.to_frame()
        if hasattr(value, "itertuples"):
            return {"csv": self.add_file(name, ".csv", frame_as_csv(value))}
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, (bool, str)):
            return value
        if isinstance(value, (int, float)):
            return int(value) if isinstance(value, int) else float(value)
        if isinstance(value, datetime.timedelta):
            return f"{value.total_seconds()}s"
        if isinstance(value, os.PathLike):
            path = os.path.relpath(value, self.saved_as.parent) if self.saved_as else os.path.abspath(value)
            return (
                {"csv": path}
                if path.lower().endswith(".csv") and name not in ("file", "costs", "csv")
                else path
            )
        if isinstance(value, Mapping):
            return {
                str(key): self.convert_entry(name, str(key), own)
                for key, own in value.items()
                if own is not None
            }
        if isinstance(value, (list, tuple, range)):
            return [self.convert(name, item) for item in value]
        raise ModelError(
            f"`{name}` cannot be a `{type(value).__name__}`; give a number, text, a list, a dict or a DataFrame"
        )

    def convert_entry(self, owner: str, key: str, value: Any) -> Any:
        return (
            self.place_function(self, owner, value)
            if key == "python" and callable(value)
            else self.convert(key, value)
        )

    def setting(self, name: str, value: Any) -> str:
        """The text of a `--set`. A plain word needs no quotes, and looks better in tables without."""
        value = self.convert(name, value)
        is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*|[\d.]+ ?[a-z]+", value)
        return (
            str(value)
            if is_plain and value.lower() not in ("true", "false", "inf", "nan")
            else _toml.inline(value)
        )


def frame_as_csv(frame: Any) -> str:
    if any(frame.index.names):
        frame = frame.reset_index()
    text = io.StringIO()
    # With this separator, no comma in a cell can be taken for one.
    rows = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    rows.writerow(map(str, frame.columns))
    for row, gaps in zip(frame.itertuples(index=False), frame.isna().itertuples(index=False)):
        rows.writerow("#N/A" if is_missing else as_cell(cell) for cell, is_missing in zip(row, gaps))
    return text.getvalue()


def as_cell(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, str) and not re.match(r"\s*\d.*(:|[a-z]\.?\s*$)", value, re.IGNORECASE):
        # Text stays text, unless it looks like a time.
        return f"'{value}"
    if isinstance(value, float) and math.isinf(value):
        raise ModelError("a table cannot hold an infinite number")
    return value
