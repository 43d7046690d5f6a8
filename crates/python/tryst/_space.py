"""Turns what is free in a search into the values of the command's flags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ._values import Converter

Names = str | Iterable[str]
# A string is a range or a list as the command takes it, such as "1..8".
Values = str | Iterable[Any]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def pairs(table: Mapping[str, Names] | None) -> list[str]:
    return [f"{tasks}={','.join(listed(names))}" for tasks, names in (table or {}).items()]


def rules(sets: Iterable[Names]) -> list[str]:
    """As in TOML, a list of names is one rule, and a list of lists has several."""
    given = [sets] if isinstance(sets, str) else list(sets)
    if given and all(isinstance(names, str) for names in given):
        return [",".join(map(str, given))]
    return [",".join(listed(names)) for names in given]


def choices(table: Mapping[str, Values] | None, converter: Converter) -> list[str]:
    def as_typed(name: str, values: Values) -> str:
        if isinstance(values, range) and values:
            return f"{values[0]}..{values[-1]}:{values.step}"
        if isinstance(values, str):
            return values
        return ",".join(own if isinstance(own, str) else converter.setting(name, own) for own in values)

    return [f"{name}={as_typed(name, values)}" for name, values in (table or {}).items()]
