"""Runs the `tryst` command in a process of its own.

So a result is the command's, whatever the caller has imported or changed, the caller's other threads go on,
and a crash ends only that process.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from .__main__ import ENVIRONMENT, LAUNCHER
from ._errors import ClusterError, Error, ModelError, RunError
from ._progress import Progress

FAULTY_DESIGN = 3
INTERRUPTED = 130
ERRORS: dict[int, type[Error]] = {1: RunError, 2: ModelError, 4: ClusterError}

Path = str | os.PathLike[str]


@dataclass
class Printed:
    """What a command has printed, and how it ended."""

    status: int = 0
    text: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def error(self) -> Error | None:
        if self.status in (0, FAULTY_DESIGN):
            return None
        message = "\n".join(self.errors).partition("\n\nFor more information")[0].strip()
        return ERRORS.get(self.status, RunError)(message or f"tryst ended with the status {self.status}")

    def checked(self) -> Printed:
        if error := self.error():
            raise error
        return self

    def hear(self, lines: IO[str], progress: Progress, echoes: bool) -> None:
        """Reads standard error to its end. What is none of the command's remarks is the actors' `print`."""
        for line in lines:
            label, _, rest = line.rstrip("\n").partition(": ")
            if label == "progress":
                progress.show(rest)
            elif label in ("warning", "note", "error"):
                {"warning": self.warnings, "note": self.notes, "error": self.errors}[label].append(rest)
            elif self.errors:
                self.errors.append(line.rstrip("\n"))
            elif echoes:
                progress.clear()
                sys.stdout.write(line)


def flags(options: Mapping[str, Any]) -> list[str]:
    """`None` and `False` give nothing, `True` a bare flag, and a list the flag once for each item."""
    words = []
    for name, given in options.items():
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is not None and value is not False:
                words.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
    return words


def execute(words: Iterable[Path], has_progress: bool = True, echoes: bool = True) -> Printed:
    """`echoes` says whether the actors' `print` is shown. Ctrl-C is passed on, and raised once the command has ended."""
    if os.environ.get("TRYST_IS_HOSTING"):
        raise RuntimeError(
            "a file of actors starts a run as it is imported; put that under `if __name__ == '__main__':`"
        )
    own = {"TRYST_TRUST": "1", "TRYST_PROGRESS_LINES": "1", "TRYST_ENDS_WITH_PARENT": str(os.getpid())}
    printed, progress = Printed(), Progress(has_progress)
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [*LAUNCHER, *words],
            env={**os.environ, **ENVIRONMENT, **own},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            # Otherwise a terminal's Ctrl-C would reach it twice, and it would stop without a checkpoint.
            start_new_session=True,
        ) as child,
    ):
        assert child.stderr
        try:
            printed.hear(child.stderr, progress, echoes)
        except BaseException:
            child.send_signal(signal.SIGINT)
            try:
                printed.hear(child.stderr, progress, echoes)
                child.wait()
            finally:
                child.kill()
            raise
        finally:
            progress.clear()
        printed.status = child.wait()
        output.seek(0)
        printed.text = output.read().decode(errors="replace")
    return printed


def command(*words: Path) -> str:
    """Runs any `tryst` command, such as `command("schema")`, and gives what it prints."""
    return execute(words).checked().text
