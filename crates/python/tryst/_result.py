"""What the results of a run and of a sweep have in common: a folder, which is temporary unless one was named."""

from __future__ import annotations

import html
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from ._command import Path as AnyPath
from ._command import Printed
from ._errors import ResultWarning, RunError


class Result:
    folder: Path

    def save(self, folder: AnyPath) -> None:
        """Copies the result into a new folder, which `tryst.open` and the command can read."""
        shutil.copytree(self.folder, folder)


R = TypeVar("R", bound=Result)


def produce(out: AnyPath | None, work: Callable[[Path], Printed], read: Callable[[Path, Printed], R]) -> R:
    """Has `work` write into `out`, or into a folder that goes when the result does."""
    folder = Path(tempfile.mkdtemp(prefix="tryst-") if out is None else os.path.abspath(out))
    try:
        printed = work(folder)
        error = printed.error()
        if error and not isinstance(error, RunError):
            raise error
        try:
            result = read(folder, printed)
        except OSError as missing:
            raise error or missing from None
    except BaseException:
        if out is None:
            shutil.rmtree(folder)
        raise
    if out is None:
        weakref.finalize(result, remove, folder, os.getpid())
    if isinstance(error, RunError):
        error.result = result
        raise error
    return result


def remove(folder: Path, owner: int) -> None:
    """A process that was forked from the owner must leave the folder."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def warn_of(remarks: Iterable[str]) -> None:
    """Warns at the line that called the caller."""
    for remark in dict.fromkeys(remarks):
        warnings.warn(remark, ResultWarning, stacklevel=3)


def framed(page: Path) -> str:
    """A page for a notebook. Its frame keeps its styles and scripts apart from the notebook's."""
    source = html.escape(page.read_text(encoding="utf-8"))
    return f'<iframe sandbox="allow-scripts" style="width:100%;height:600px;border:0" srcdoc="{source}"></iframe>'
