"""Opens result folders, and goes on with the runs in them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ._command import Path as AnyPath
from ._command import execute, flags
from ._errors import ModelError
from ._result import produce, warn_of
from ._run import Run
from ._search import Search
from ._study import Study


def read(folder: Path, text: str = "") -> Run | Study | Search:
    if (folder / "search.json").exists():
        return Search(folder, text)
    return Run(folder) if (folder / "summary.json").exists() else Study(folder, text)


def open(folder: AnyPath) -> Any:
    """Reads the `--out` folder of a run as a `Run`, that of a sweep as a `Study`, or that of a `Search`."""
    try:
        return read(Path(folder).absolute())
    except (FileNotFoundError, NotADirectoryError):
        raise ModelError(
            f"`{folder}` has no result; give the folder of a run, a sweep or a search that has ended"
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"the `summary.json` in `{folder}` is not one that tryst wrote") from error


def resume(folder: AnyPath, *, progress: bool = True, **options: Any) -> Run:
    """Finishes a run that was paused or interrupted. The options are the flags of `tryst resume`."""
    run = produce(
        folder,
        lambda folder: execute(["resume", "--json", *flags(options), "--", folder], progress),
        lambda folder, _: Run(folder),
    )
    warn_of(run.warnings)
    return run
