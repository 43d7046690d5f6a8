"""An actor's parameters."""

from __future__ import annotations

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Params(dict[str, "Any"]):
    """An actor's parameters, as items or as attributes."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.__dict__ = self

    def _describe_missing(self, name: str) -> str:
        return f"there is no parameter `{name}`; {_native.hint(name, [str(key) for key in self])}"

    def __missing__(self, name: str) -> Any:
        raise LookupError(self._describe_missing(name))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(self._describe_missing(name))
