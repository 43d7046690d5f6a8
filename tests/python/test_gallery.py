"""The gallery in Python, beside its twins in SimPy. `tests/gallery` has those, and their event times."""

import ast
import json
import runpy

import pytest
from support import CONFIGS, PROJECT, everywhere

MODELS = ["bank", "car-wash", "shop", "cinema", "fuel-station", "latency", "mesh"]


class FixedDraws:
    """The sequences of `tests/gallery/draws.lua`."""

    def __init__(self, index):
        self.index, self.states = index, {}

    def unit(self, key):
        key = round(key * 10)
        self.states[key] = (
            self.states.get(key, 1234567 * (key + 1) + 7654321 * self.index) * 48271 % 2147483647
        )
        return self.states[key] / 2147483647

    def exponential(self, mean):
        return 2 * mean * self.unit(mean)

    def uniform(self, low, high):
        return low + (high - low) * self.unit(1000 + low)

    def integer(self, low, high):
        return low + int((high - low + 1) * self.unit(2000 + low))


class WithFixedDraws:
    def __init__(self, actor):
        self.actor, self.random = actor, FixedDraws(actor.index)

    def __getattr__(self, name):
        return getattr(self.actor, name)


@pytest.mark.parametrize("name", MODELS)
def test_with_fixed_draws_it_has_simpys_event_times(name):
    model = runpy.run_path(str(CONFIGS / f"gallery/python/{name}.py"))["model"]
    for actor in model.tables["actors"].values():
        actor["python"] = lambda a, function=actor["python"]: function(WithFixedDraws(a))
    records = everywhere(model).records
    own = sorted((time, name, value) for time, _, name, value in records.itertuples(index=False))
    lines = map(str.split, (PROJECT / f"tests/gallery/{name}.txt").read_text().splitlines())
    theirs = sorted((float(time), name, json.loads(value)) for time, name, value in lines)
    assert len(own) > 20
    assert own == [(pytest.approx(time, abs=1e-6), *rest) for time, *rest in theirs]


def size(path):
    """Lines and bytes, without comments, indentation or types, which SimPy's twins do not have."""
    tree = ast.parse(path.read_text())
    tree.body = tree.body[1:] if ast.get_docstring(tree) else tree.body
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AsyncFunctionDef):
            node.returns = None
    lines = [line.strip() for line in ast.unparse(tree).splitlines() if line]
    return len(lines), sum(map(len, lines))


@pytest.mark.parametrize("name", MODELS)
def test_it_is_no_longer_than_its_twin(name):
    own, theirs = size(CONFIGS / f"gallery/python/{name}.py"), size(PROJECT / f"tests/gallery/{name}.py")
    assert own[0] <= theirs[0] and own[1] <= theirs[1], (own, theirs)
