"""Writes a model's tables as TOML, in the layout that people use for model files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else string(name)


def string(text: str) -> str:
    # JSON's escapes are all TOML's too, but JSON leaves DEL as it is.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def inline(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return string(value)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key(name)} = {inline(own)}" for name, own in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return repr(value)


def entry(name: str, value: Any) -> str:
    is_block = (
        isinstance(value, str) and "\n" in value and not re.search(r"'''|[\x00-\x08\x0b-\x1f\x7f]", value)
    )
    return f"{key(name)} = " + (f"'''\n{value}'''" if is_block else inline(value))


def sections(header: str, table: Mapping[str, Any]) -> Iterator[str]:
    """The text of a model's or a composite's table. `header` is its dotted name, and is empty for the model."""
    prefix = header and header + "."
    nested = {
        name: value for name, value in table.items() if isinstance(value, Mapping) or name == "channels"
    }
    plain = [entry(name, value) for name, value in table.items() if name not in nested]
    if plain:
        yield "\n".join(([f"[{header}]"] if header else []) + plain)
    for name, value in nested.items():
        if name == "composites":
            for own_name, own in value.items():
                yield from sections(f"{prefix}composites.{key(own_name)}", own)
            continue
        if name == "channels":
            tables = [(f"[[{prefix}channels]]", channel) for channel in value]
        elif name == "actors":
            tables = [(f"[{prefix}actors.{key(own_name)}]", own) for own_name, own in value.items()]
        else:
            tables = [(f"[{prefix}{key(name)}]", value)] if value else []
        for title, own in tables:
            yield "\n".join([title, *(entry(*field) for field in own.items())])


def document(tables: Mapping[str, Any]) -> str:
    return "\n\n".join(sections("", tables)) + "\n"
