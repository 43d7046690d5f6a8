"""Makes the functions of `random` and of `numpy.random` draw from the running actor's own streams.

Left alone, they would be shared by the actors of a process and would ignore the model's seed.
"""

from __future__ import annotations

import random
import sys

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# What is drawn while a file is imported comes from this.
of_imports = random.Random(0)


def seed_imports(seed: str) -> None:
    of_imports.seed(seed)
    numpy_states.pop(None, None)


class ActorsRandom(random.Random):
    def random(self) -> float:
        stream = _native.own_stream()
        return stream.uniform() if stream else of_imports.random()

    def getrandbits(self, count: int, /) -> int:
        stream = _native.own_stream()
        if not stream:
            return of_imports.getrandbits(count)
        bits = 0
        for done in range(0, count, 32):
            bits |= stream.integer(0, (1 << min(32, count - done)) - 1) << done
        return bits

    def seed(self, a: Any = None, version: int = 2) -> None:
        """As Lua's `math.randomseed`, it mixes the number with the model's seed."""
        _native.reseed(a)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        """The usual one keeps every other draw for its next caller."""
        return self.normalvariate(mu, sigma)


def fresh_seed() -> int:
    stream = _native.own_stream()
    return stream.stream("numpy").integer(0, 2**63 - 1) if stream else of_imports.getrandbits(63)


# By actor: the state behind NumPy's old functions, such as `numpy.random.exponential`.
numpy_states: dict[object, Any] = {}


def redirect_numpy(module: Any) -> None:
    def drawing(name: str) -> Callable[..., Any]:
        def draw(*arguments: Any, **options: Any) -> Any:
            actor = _native.running_actor()
            if actor not in numpy_states:
                numpy_states[actor] = module.RandomState(module.PCG64(fresh_seed()))
            return getattr(numpy_states[actor], name)(*arguments, **options)

        return draw

    for name, value in list(vars(module).items()):
        if isinstance(getattr(value, "__self__", None), module.RandomState):
            setattr(module, name, drawing(name))
    module.seed = lambda seed=None: None
    default_rng = module.default_rng
    module.default_rng = lambda seed=None: default_rng(fresh_seed() if seed is None else seed)


class NumpyHook:
    """Redirects `numpy.random` as it is imported, before any code can take a function from it."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "numpy.random":
            return None
        import importlib.util

        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_redirect(module: Any) -> None:
            execute(module)
            redirect_numpy(module)

        spec.loader.exec_module = execute_and_redirect
        return spec


def install() -> None:
    shared = ActorsRandom()
    for name in random.__all__:
        if hasattr(getattr(random, name), "__self__"):
            setattr(random, name, getattr(shared, name))
    sys.meta_path.insert(0, NumpyHook())
