#!/usr/bin/env python3
"""Checks the layout that docs/architecture.md describes.

A crate imports only the crates that are below it, and sibling modules do not import each other in a
circle. A module and its own submodules are one type and its parts, so they may.
"""

import graphlib
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each crate's folder, and the crates directly below it. It may also import all that those may.
BELOW: dict[str, list[str]] = {
    "common": [],
    "crates/semantics": ["common"],
    "node": ["crates/semantics"],
    "coordinator": ["crates/semantics"],
    "crates/lua": ["node"],
    "crates/library": ["node"],
    "crates/analysis": ["crates/library"],
    "crates/formats": ["crates/lua", "crates/library"],
    "crates/cosim": ["crates/formats"],
    "crates/ptolemy": ["crates/cosim"],
    "crates/runtime": ["node", "coordinator"],
    "crates/explore": ["crates/runtime"],
    "crates/cluster": ["crates/runtime", "crates/formats"],
    "crates/report": ["coordinator"],
    "crates/search": ["crates/formats", "coordinator"],
    "crates/python": ["crates/runtime"],
}
USE = re.compile(r"^ *(?:pub\S* )?use ([\w\s:{},*]+);", re.MULTILINE)

Name = tuple[str, ...]


def importable(folder: str) -> set[str]:
    return {name for lower in BELOW[folder] for name in {f"tryst-{Path(lower).name}"} | importable(lower)}


def upward_imports(folder: str) -> Iterator[str]:
    manifest = tomllib.loads((ROOT / folder / "Cargo.toml").read_text())
    for name in manifest["dependencies"]:
        if name.startswith("tryst-") and name not in importable(folder):
            yield f"{folder} may not import {name}"


def expand(tree: str) -> Iterator[str]:
    """Turns `a::{b, c::{d}}` into `a::b` and `a::c::d`."""
    prefixes = [""]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path = text.split(" as ")[0].strip()
        if mark == "{":
            prefixes.append(prefixes[-1] + path)
        elif path:
            yield prefixes[-1] + path
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, source: Path) -> None:
        self.code: dict[Name, str] = {}
        for file in sorted(source.rglob("*.rs")):
            name = file.relative_to(source).with_suffix("").parts
            code = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
            self.code[name[:-1] if name[-1] in ("mod", "lib") else name] = code
        self.imports = {module: list(self.read_imports(module)) for module in self.code}

    def read_imports(self, module: Name) -> Iterator[Name]:
        """The paths inside this crate that a module names, each from the crate's root."""
        code = self.code[module]
        paths = [path for tree in USE.findall(code) for path in expand(tree)]
        paths += re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", code))
        for path in paths:
            first, *rest = parts = path.split("::")
            if first == "crate":
                yield tuple(rest)
            elif first in ("self", "super") or (*module, first) in self.code:
                base = module[: len(module) - parts.count("super")]
                yield (*base, *(part for part in parts if part not in ("self", "super")))

    def home(self, item: Name) -> Name:
        """The module that defines an item, behind any that only pass it on."""
        module = max((item[:end] for end in range(len(item) + 1) if item[:end] in self.code), key=len)
        wanted = item[len(module) : len(module) + 1]
        origins = [path for path in self.imports[module] if path[-1:] == wanted and path != item]
        return self.home(origins[0]) if wanted and origins else module

    def cycle(self) -> str | None:
        siblings: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for module, items in self.imports.items():
            for home in map(self.home, items):
                differing = [depth for depth, (a, b) in enumerate(zip(module, home)) if a != b]
                if differing:
                    end = differing[0] + 1
                    siblings.add("::".join(module[:end]), "::".join(home[:end]))
        try:
            siblings.prepare()
        except graphlib.CycleError as error:
            return " imports ".join(reversed(error.args[1]))
        return None


def problems() -> Iterator[str]:
    for folder in sorted((ROOT / "crates").iterdir()):
        if f"crates/{folder.name}" not in BELOW:
            yield f"crates/{folder.name} has no place in {Path(__file__).name}"
    for crate in BELOW:
        yield from upward_imports(crate)
    for crate in [*BELOW, "."]:
        if cycle := Crate(ROOT / crate / "src").cycle():
            yield f"in {crate}/src, {cycle}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
