"""The tuples of events and of modal models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Notified(NamedTuple):
    """An event that was notified, with the value, the name and the terms of its partner."""

    event: str
    value: Any
    partner: str | None
    terms: Any


class Transition(NamedTuple):
    """A transition of a modal model. Its functions take no argument, and may be `async`."""

    source: str
    target: str
    guard: Callable[[], Any] | None = None
    action: Callable[[], Any] | None = None
    event: str | None = None
