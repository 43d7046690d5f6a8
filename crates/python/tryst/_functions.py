"""Turns an actor's function in code into a file, which can go to a worker or be saved with a model."""

from __future__ import annotations

import ast
import base64
import dis
import inspect
import io
import marshal
import os
import pickle
import random
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from ._errors import ModelError
from ._values import Converter

INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_users(module: object) -> bool:
    """Whether a module is the user's own, and so may not be installed where the actor runs."""
    members = getattr(module, "__dict__", {})
    path, name = members.get("__file__") or "", members.get("__name__", "")
    is_installed = path.startswith(INSTALLED) or "-packages/" in path or name.partition(".")[0] == "tryst"
    return name == "__main__" or (path.endswith(".py") and not is_installed)


def home_of(value: Any) -> tuple[str, str] | None:
    """The module and the name of a function of `random` or `numpy.random`. Each is a method of a hidden object."""
    name = (
        getattr(value, "__name__", None) if inspect.isroutine(value) and hasattr(value, "__self__") else None
    )
    for module in (random, sys.modules.get("numpy.random")):
        if module and name and getattr(module, name, None) is value:
            return module.__name__, name
    return None


def with_short_name(code: CodeType) -> CodeType:
    """Names a notebook's cell as the notebook does, and a file without its folders."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(code.co_filename)
    is_installed = "-packages/" in code.co_filename or code.co_filename.startswith(INSTALLED)
    name = cell[1] if cell else code.co_filename if is_installed else os.path.basename(code.co_filename)
    inner = (with_short_name(own) if isinstance(own, CodeType) else own for own in code.co_consts)
    return code.replace(co_filename=name, co_consts=tuple(inner))


class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A copy of the hidden object would draw the same numbers under every seed.
        if home := home_of(value):
            return getattr, (sys.modules[home[0]], home[1])
        # cloudpickle would drop the file's name, which errors and reports of deadlock show.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(with_short_name(value)),)
        return super().reducer_override(value)


def as_pickle(converter: Converter, actor: str, function: Any) -> str:
    """Copies a function with all that it refers to, as that is now."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [own for name, own in list(sys.modules.items()) if is_users(own) and own.__name__ == name]
    modules = [module for module in modules if module.__name__ not in registered]
    pickled = io.BytesIO()
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        Pickler(pickled).dump(function)
    except (pickle.PicklingError, TypeError) as error:
        raise ModelError(
            f"the function of `{actor}` refers to something that cannot be copied: {error}"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    source = f"""import base64, pickle, sys
if sys.version_info[:2] != {sys.version_info[:2]}:
    raise RuntimeError("a function in code needs Python {sysconfig.get_python_version()}, which made it; put it in a file")
function = pickle.loads(base64.b64decode("{base64.b64encode(pickled.getvalue()).decode()}"))
"""
    return converter.add_file(actor, ".py", source) + ":function"


def as_source(converter: Converter, actor: str, function: Any) -> str:
    """Writes out a function's code, with the imports, constants, functions and classes that it names."""
    name = getattr(function, "__name__", "")
    if not inspect.isfunction(function) or not name.isidentifier():
        raise ModelError(
            f"to save the model, make the function of `{actor}` with `def`, and give it `params`"
        )
    parts: dict[str, str] = {}
    add_definition(parts, name, function)
    ordered = sorted(parts.values(), key=lambda part: not part.startswith(("import ", "from ")))
    source = "\n\n".join(["from __future__ import annotations", *ordered]) + "\n"
    return f"{converter.add_file(actor, '.py', source)}:{name}"


def add_definition(parts: dict[str, str], name: str, value: Any) -> None:
    if name in parts:
        return
    module, own_name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(value, ModuleType) and not is_users(value):
        parts[name] = f"import {own_name}" + ("" if own_name == name else f" as {name}")
    elif (inspect.isfunction(value) or inspect.isclass(value)) and is_users(sys.modules.get(module or "")):
        add_code(parts, name, value)
    elif home := home_of(value):
        parts[name] = f"from {home[0]} import {home[1]} as {name}"
    elif own_name and getattr(sys.modules.get(module or ""), own_name, None) is value:
        parts[name] = f"from {module} import {own_name} as {name}"
    elif is_literal(value):
        parts[name] = f"{name} = {value!r}"
    else:
        raise cannot_save(name)


def add_code(parts: dict[str, str], name: str, value: Any) -> None:
    try:
        source = textwrap.dedent(inspect.getsource(value)).rstrip()
        code = compile(source, name, "exec")
    except (OSError, TypeError, SyntaxError):
        raise cannot_save(name) from None
    if not value.__name__.isidentifier():
        raise cannot_save(name)
    known = dict(vars(sys.modules[value.__module__]))
    if inspect.isfunction(value):
        known.update(inspect.getclosurevars(value).nonlocals)
    # Its place is held while what it names is added, since that may name it in turn.
    parts[name] = ""
    for named in names_in(code):
        if named in known and not named.startswith("__"):
            add_definition(parts, named, known[named])
    del parts[name]
    parts[name] = source if value.__name__ == name else f"{source}\n\n{name} = {value.__name__}"


def names_in(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


def is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError, TypeError):
        return False


def cannot_save(name: str) -> ModelError:
    return ModelError(
        f"cannot save an actor's function, since it uses `{name}`; pass that in `params`, "
        "or put the function in a file and name it with python='file.py:name'"
    )
