"""A standing cluster's members and runs."""

from __future__ import annotations

import json
import os
from typing import Any

from ._command import Path, Printed, execute, flags
from ._folders import read
from ._result import produce


class Cluster(os.PathLike[str]):
    """The cluster that a config file describes. `model.run` and `model.sweep` take it, or the path, as `cluster`."""

    def __init__(self, config: Path) -> None:
        self.config = os.path.abspath(config)

    def __fspath__(self) -> str:
        return self.config

    def _execute(self, subcommand: str, *numbers: int, **options: Any) -> Printed:
        return execute([subcommand, *flags({"config": self.config, **options}), *map(str, numbers)])

    def status(self) -> Any:
        """Its coordinators and nodes, as `tryst status --json` lists them."""
        return json.loads(self._execute("status", json=True).checked().text)

    def runs(self, **filters: Any) -> Any:
        """Its runs and sweeps, as `tryst runs --json` lists them. The filters are that command's flags."""
        return json.loads(self._execute("runs", json=True, **filters).checked().text)

    def results(self, number: int, out: Path | None = None) -> Any:
        """Waits for what was submitted, and gives its `Run`, `Study` or `Search`."""
        return produce(
            out,
            lambda folder: self._execute("results", number, out=folder),
            lambda folder, printed: read(folder, printed.text),
        )

    def cancel(self, number: int) -> None:
        self._execute("cancel", number).checked()

    def keep(self, *numbers: int, release: bool = False) -> None:
        """Keeps runs from being pruned, or with `release` lets them be."""
        self._execute("keep", *numbers, release=release).checked()

    def delete(self, *numbers: int) -> None:
        self._execute("delete", *numbers).checked()
