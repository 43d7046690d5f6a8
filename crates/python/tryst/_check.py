"""Looks for mistakes in a model's Python file, without running any of it."""

from __future__ import annotations

import warnings

from . import _native


def find_mistake(source: str, path: str, function: str | None) -> tuple[int, str] | None:
    """Gives the line, or else 0, and what is wrong. With a `function`, the file must define that."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(source, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1, error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        return 1, f"Python cannot compile it: {error}"
    if function is None or function in code.co_names or "import *" in source:
        return None
    return 0, f"`{path}` has no function `{function}`; {_native.hint(function, list(code.co_names))}"
