"""The tables of a model that is built in code. Their keys are those of the model file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._errors import ModelError


def given(**keys: Any) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value is not None}


class Composite:
    """Actors and the channels between them: those of a model, or of one of its composites."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._tables = tables

    @property
    def tables(self) -> dict[str, Any]:
        """All that the TOML would have, as dicts and lists. Changing them changes the model."""
        return self._tables

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, with their default values."""
        return self.tables.setdefault("params", {})  # type: ignore[no-any-return]

    def actor(self, name: str, function: Callable[..., Any] | None = None, **keys: Any) -> None:
        """Adds an actor, or replaces the one of that name.

        What it does is a `function` that takes the actor, or one of the keys `kind`, `code`, `script`,
        `python` and `composite`. The other keys include `params`, `count` and `uses`.
        """
        if function is not None and not callable(function):
            raise ModelError(f"`{name}` needs a function, or a key such as kind={function!r}")
        self.tables.setdefault("actors", {})[name] = {**given(python=function), **given(**keys)}

    def channel(self, sender: str, receiver: str, **keys: Any) -> None:
        """Joins two ports, each written as `actor.port`. The keys include `capacity`, `latency` and `each`."""
        self.tables.setdefault("channels", []).append({"from": sender, "to": receiver, **given(**keys)})

    def composite(self, name: str, **keys: Any) -> Composite:
        """Defines a composite, and gives it so that actors and channels can be added to it."""
        tables = self.tables.setdefault("composites", {})[name] = given(**keys)
        return Composite(tables)

    def _settings(self) -> dict[str, Any]:
        return self.tables

    def map(self, *words: str, **terms: Any) -> None:
        """Adds a line to the mapping, as in `map("decoder.decode", "cpu", time=2)`."""
        lines = self._settings().setdefault("mapping", [])
        if not isinstance(lines, list):
            raise ModelError(f"the mapping is in the file `{lines}`; add the line there")
        spelled = (
            f"{name}={str(value).lower() if isinstance(value, bool) else value}"
            for name, value in terms.items()
        )
        lines.append(" ".join([*words, *spelled]))
