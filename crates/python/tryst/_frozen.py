"""Hands a model that may exist only in memory to the command."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._command import Printed, execute, flags


@dataclass
class Frozen:
    """A model and its settings as they were when a command was asked for."""

    path: Path
    is_built: bool
    options: dict[str, Any]
    files: dict[str, str]
    """The texts that stand in for files, by their paths from the model's folder."""
    points: str | None = None

    def execute(
        self, subcommand: str, has_progress: bool = True, echoes: bool = True, **more: Any
    ) -> Printed:
        with tempfile.TemporaryDirectory(prefix="tryst-") as folder:

            def written(name: object, text: str) -> Path:
                Path(folder, str(name)).write_text(text, encoding="utf-8")
                return Path(folder, str(name))

            stand_ins = [
                f"{name}={written(number, text)}" for number, (name, text) in enumerate(self.files.items())
            ]
            points = {"points": written("points.csv", self.points)} if self.points else {}
            words = flags({**self.options, **points, **more, "stand_in": stand_ins})
            printed = execute([subcommand, *words, "--", shortest(self.path)], has_progress, echoes)
        if self.is_built:
            printed.errors = [self.with_line(error) for error in printed.errors]
        return printed

    def with_line(self, error: str) -> str:
        """Quotes the line that an error names, since the user has not seen the model's text."""
        found = re.search(rf"{re.escape(self.path.name)}:(\d+)", error)
        lines = self.files[self.path.name].split("\n")
        return (
            f"{error}\n    {lines[int(found[1]) - 1]:.200}"
            if found and int(found[1]) <= len(lines)
            else error
        )


def shortest(path: Path) -> Path:
    """Messages name a file as the command is given it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
