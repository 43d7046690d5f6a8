"""The results of `analyse` and of `explore`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class Bounds:
    """Worst-case response times and latencies."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        """All that `tryst analyse --json` prints."""

    def __repr__(self) -> str:
        return f"<tryst.Bounds: {len(self.summary['bounds'])} tasks have one, {len(self.summary['unbounded'])} none>"

    @property
    def tasks(self) -> pd.DataFrame:
        """Each task's `bound` and `deadline`. If it has no bound, `unbounded` says why."""
        from . import _frames

        keys = {"bound": "bounds", "deadline": "deadlines", "unbounded": "unbounded"}
        rows = (
            {"name": name, **{column: self.summary[key].get(name) for column, key in keys.items()}}
            for name in [*self.summary["bounds"], *self.summary["unbounded"]]
        )
        return _frames.of_rows(rows, ["name", *keys])

    @property
    def chains(self) -> pd.DataFrame:
        from . import _frames

        rows = ({"name": name, **bounds} for name, bounds in self.summary["chains"].items())
        return _frames.of_rows(rows, ["name", "age", "reaction", "unbounded"])

    @property
    def requirements(self) -> pd.DataFrame:
        """Whether each requirement is `proved` by a bound."""
        from . import _frames

        return _frames.of_rows(self.summary["requirements"], ["name", "bound", "proved"])


class Exploration:
    """What a model's other orders and draws lead to. Its text says what was and was not tried."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        """All that `tryst explore --json` prints."""

    def __repr__(self) -> str:
        return str(self.summary["text"]).rstrip()

    @property
    def fault(self) -> dict[str, Any] | None:
        """The first fault that was found. `model.run(schedule=fault["schedule"])` replays it."""
        return self.summary.get("fault")

    @property
    def exhaustive(self) -> bool:
        """Whether every state was visited, and none had a fault."""
        return bool(self.summary["exhaustive"])

    @property
    def ties(self) -> pd.DataFrame:
        """The figures that depend on an order or a draw, with their least and greatest values."""
        from . import _frames

        return _frames.of_rows(self.summary["ties"], ["figure", "least", "greatest"])
