"""The result of a search."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import Error
from ._result import Result, framed

if TYPE_CHECKING:
    import pandas as pd

    from ._model import Model

FORMAT = 1


class Search(Result):
    """A search's folder. A design is one choice for each thing that the search has left free."""

    def __init__(self, folder: Path, text: str = "") -> None:
        self.folder = folder
        self.text = text
        """The table and the remarks that the command has printed. It is empty for a folder that was opened."""
        self.summary: dict[str, Any] = json.loads((folder / "search.json").read_text(encoding="utf-8"))
        if self.summary["format"] > FORMAT:
            raise Error(f"a later version of tryst wrote `{folder}`")

    def __repr__(self) -> str:
        return self.text.rstrip() or "\n".join(self.summary["verdict"])

    def _repr_html_(self) -> str:
        return framed(self.folder / "search.html")

    @property
    def found(self) -> bool:
        """Whether any design meets the requirements."""
        return bool(self.summary["front"])

    @property
    def complete(self) -> bool:
        """Whether every design of the space was run or ruled out."""
        return bool(self.summary["complete"])

    @property
    def warnings(self) -> list[str]:
        return list(self.summary["warnings"])

    @cached_property
    def front(self) -> pd.DataFrame:
        """A row for each design that no other beats, by its number: its objectives, and then its choices."""
        from . import _frames

        return _frames.of_sheet(self.folder / "front.csv", []).set_index("design")

    @cached_property
    def designs(self) -> pd.DataFrame:
        """A row for each design that was run. Its `faults` are missing if it has met the requirements."""
        from . import _frames

        return _frames.of_sheet(self.folder / "designs.csv", ["faults"])

    def model(self, design: int = 1) -> Model:
        """A design of the front, as a model that needs no file."""
        count = len(self.summary["front"])
        if not 1 <= design <= count:
            advice = (
                f"the front has 1 to {count}" if count else "none meets the requirements; see `nearest()`"
            )
            raise Error(f"there is no design {design}; {advice}")
        return self._load(self.summary["front"][design - 1])

    def nearest(self) -> Model:
        """The design that comes nearest to the requirements, if none meets them."""
        if not self.summary["nearest"]:
            raise Error("there is no nearest design, since some meet the requirements; see `model()`")
        return self._load(self.summary["nearest"])

    def _load(self, design: dict[str, Any]) -> Model:
        from ._model import of_text

        # The model keeps no path, since the folder may be temporary.
        return of_text((self.folder / design["file"]).read_text(encoding="utf-8"))
