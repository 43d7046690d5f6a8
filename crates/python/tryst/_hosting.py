"""What the native half calls to run Python actors. Importing it makes this process fit for nothing else."""

from __future__ import annotations

# Each run of a sweep imports this file, so it imports only what is quick.
import _thread
import builtins
import gc
import importlib
import os
import site
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import CodeType, CoroutineType, FrameType, GeneratorType, ModuleType

from . import _calls, _native, _randomness
from ._errors import Interrupted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

IS_HOSTING = "TRYST_IS_HOSTING"
OWN_FOLDER = os.path.dirname(__file__)
LIBRARY_FOLDER = os.path.dirname(os.__file__)

# Each thread of a run imports the files for itself, one after another.
importing = _thread.allocate_lock()


class Modules:
    """The model's files, which are imported from their texts, afresh for each run."""

    def __init__(self, files: dict[str, tuple[str, str]], seed: int) -> None:
        self.files = {module_name(name): file for name, file in files.items()}
        # A folder needs no `__init__.py` to be a package.
        self.folders = {name[:end] for name in self.files for end, mark in enumerate(name) if mark == "."}
        self.seed = seed
        with importing:
            sys.meta_path = [self, *(other for other in sys.meta_path if not isinstance(other, Modules))]
            for name in [*self.files, *self.folders]:
                sys.modules.pop(name, None)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.files and name not in self.folders:
            return None
        is_package = name in self.folders or self.files[name][0].endswith("__init__.py")
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the usual sort of module."""

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self.files:
            module.__file__, source = self.files[module.__name__]
            _randomness.seed_imports(f"{self.seed} {module.__name__}")
            exec(compile(source, module.__file__, "exec", dont_inherit=True), module.__dict__)  # noqa: S102

    def function(self, module: str, name: str) -> Any:
        with importing:
            return getattr(importlib.import_module(module_name(module)), name)


def module_name(name: str) -> str:
    """A file such as `queue.py` must not take the place of Python's own module."""
    return f"{name}_" if name in sys.stdlib_module_names or name == "tryst" else name


def is_users(code: CodeType) -> bool:
    path = code.co_filename
    return not path.startswith((OWN_FOLDER, LIBRARY_FOLDER, "<frozen")) and "-packages/" not in path


def last_users_line(lines: list[tuple[FrameType, int]]) -> str | None:
    """The innermost line that the user wrote, or else that of an installed package."""
    users = [line for line in lines if is_users(line[0].f_code)]
    others = [
        line
        for line in lines
        if "-packages/" in (path := line[0].f_code.co_filename) and not path.startswith(OWN_FOLDER)
    ]
    return next((f"{frame.f_code.co_filename}:{number}" for frame, number in reversed(users or others)), None)


def here() -> str | None:
    frame: FrameType | None = sys._getframe()
    lines = []
    while frame:
        lines.append((frame, frame.f_lineno))
        frame = frame.f_back
    return last_users_line(lines[::-1])


def explain(error: BaseException, declared: str) -> str:
    """An actor's error, with its line. Without one it names the line that `declared` the actor."""
    lines, trace = [], error.__traceback__
    while trace:
        lines.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    if isinstance(error, Interrupted):
        problem = f"the task was interrupted, with the cause {error.cause!r}; catch `tryst.Interrupted`"
    elif type(error) is RuntimeError and str(error):
        problem = str(error)
    else:
        problem = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"{last_users_line(lines) or declared}: {problem}"


def frames_of(coroutine: object) -> Iterator[FrameType]:
    while isinstance(coroutine, CoroutineType) and coroutine.cr_frame:
        yield coroutine.cr_frame
        coroutine = coroutine.cr_await


have_handlers: dict[CodeType, bool] = {}


def has_handlers(code: CodeType) -> bool:
    if code not in have_handlers:
        import opcode

        names = {opcode.opname[number] for number in code.co_code[::2]}
        have_handlers[code] = not names.isdisjoint(["PUSH_EXC_INFO", "SETUP_FINALLY"])
    return have_handlers[code]


def whereabouts(coroutine: object) -> tuple[str | None, bool]:
    """The line at which a task waits, and whether it might catch an interrupt there."""
    frames = list(frames_of(coroutine))
    line = last_users_line([(frame, frame.f_lineno) for frame in frames])
    return line, any(has_handlers(frame.f_code) for frame in frames)


def refuse_generator(result: object) -> None:
    if isinstance(result, GeneratorType) or hasattr(result, "__anext__"):
        raise RuntimeError("an actor waits with `await` in an `async def`, and not with `yield`")


def finish(handler: Callable[[], object]) -> None:
    """Calls the function of `on_finish`. If that is `async`, it may await what needs no wait."""
    result = handler()
    if isinstance(result, CoroutineType):
        try:
            result.send(None)
        except StopIteration:
            return
        raise RuntimeError("the function of `on_finish` cannot wait")


async def change_shifts(resource: _native.Resource) -> None:
    actor = _native.running_actor()
    while actor and (wait := resource._until_next_shift()) is not None:
        await actor.delay(wait)
        await resource._change_shift()


def print_as_record(*values: object, sep: str | None = " ", file: Any = None, **options: Any) -> None:
    """An actor's `print` is part of the run's output, as a script's is."""
    actor = _native.running_actor()
    if actor and file is None:
        actor.record("print", (" " if sep is None else sep).join(map(str, values)))
    else:
        plain_print(*values, sep=sep, file=file, **options)


def fail_if_never_awaited(coroutine: CoroutineType[Any, Any, Any]) -> None:
    """Python only warns of a coroutine that is dropped unstarted, though the model then lacks that work."""
    _native.fail_running_actor(f"`{coroutine.__name__}` was called and never ran; `await` it, or `spawn` it")


plain_print = builtins.print
builtins.print = print_as_record
# Standard output is the command's.
sys.stdout = sys.stderr
# CPython calls this to warn.
setattr(warnings, "_warn_unawaited_coroutine", fail_if_never_awaited)  # noqa: B010
os.environ[IS_HOSTING] = "1"
# A run holds many coroutines for long, which the collector would otherwise visit again and again.
gc.set_threshold(20_000)
site.main()
_calls.add_to(_native.Actor)
_randomness.install()
