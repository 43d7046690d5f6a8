"""What is particular to actors in Python: trust, mistakes, imports, and all that could differ between processes."""

import json
import os
import random
from pathlib import Path
from random import expovariate

import numpy as np
import pytest
from support import command, everywhere, result, write

import tryst

ONE_ACTOR = 'actors.a.python = "a.py:actor"\n'


def model_of(source, toml=""):
    write("a.py", source)
    return tryst.load(write("m.toml", ONE_ACTOR + toml))


def test_the_command_runs_no_python_without_trust():
    model_of("open('touched', 'w').close()\nasync def actor(a): a.record('ran', 1)")
    for words in (["run"], ["run", "--nodes=2"], ["sweep"], ["explore"]):
        ran = command(*words, "m.toml")
        assert ran.returncode == 2 and "m.toml:1: `a` is written in Python" in ran.stderr, ran
    # Nor does a file in the working directory take the place of one that the command imports.
    for name in ("tryst", "warnings", "sitecustomize"):
        write(f"{name}.py", "open('touched', 'w').close()")
    assert command("check", "m.toml", "--trust").returncode == command("graph", "m.toml").returncode == 0
    assert not Path("touched").exists()
    assert "ran = 1" in command("run", "m.toml", "--trust", "--nodes=2").stdout
    assert "ran = 1" in command("run", "m.toml", env={**os.environ, "TRYST_TRUST": "1"}).stdout
    assert Path("touched").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 / 0", "a.py:4: ZeroDivisionError: division by zero"),
        ("a.delay(1)", "a.py:4: `delay` does nothing unless it is awaited"),
        ("actor(a)", "a.py:4: `actor` was called and never ran"),
        ("await a.delay(-1)", "a.py:4: a duration is negative"),
        ("await a.recv('nowhere')", "a.py:4: .*`nowhere`"),
        ("await asyncio.sleep(0)", "a.py:4: it awaited something that is not tryst's"),
        ("a.spawn(actor)", r"a.py:4: `spawn` takes a call .* not a `function`"),
        ("await a.choose(a.delay(1))", "a.py:4: .* give `choose` a `timeout`"),
        ("await a.choose('in')", "a.py:4: a branch is a call"),
        ("a.record('x', {1, 2})", "a.py:4: a `set` cannot be sent"),
        ("a.record('x', [1, None])", "a.py:4: a list .* cannot hold None"),
        ("a.record('x', {1: 'a'})", "a.py:4: a dict whose keys are 1, 2, 3"),
        ("a.record('x', 2**64)", "a.py:4: a whole number must fit"),
        ("own = []; own += [own, own]; a.record('x', own)", "a.py:4: a value nests"),
        ("a.params.rat", "a.py:4: AttributeError: there is no parameter `rat`; did you mean `rate`"),
        ("a.resource('r', capasity=2)", "a.py:4: .* did you mean `capacity`"),
        ("a.spawn(a.delay(5)).interrupt('why')", "m.toml:1: the task was interrupted, with the cause 'why'"),
        ("sys.exit(3)", "a.py:4: SystemExit: 3"),
        ("w = a.delay(1); await a.join_all(w, w)", "two tasks await one `delay`"),
        ("a.on_finish(lambda: a.spawn(a.delay(1)))", "a.py:4: no task can start"),
        ("yield 1", "m.toml:1: an actor waits with `await`"),
        ("tryst.load('m.toml')", "a.py:4: .* starts a run"),
    ],
)
def test_a_mistake_fails_the_run_with_its_line(line, message):
    model = model_of(
        f"import asyncio, sys, tryst\nasync def actor(a):\n    await a.delay(1)\n    {line}\n",
        "params.rate = 1",
    )
    with pytest.raises(tryst.RunError, match=message) as raised:
        model.run()
    assert raised.value.result.end == "error"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("async def actor(a):\n    await\n", "a.py:2: invalid syntax"),
        ("async def actors(a): pass", "m.toml:1: `a.py` has no function `actor`; did you mean `actors`"),
        ("x = " + "[" * 100_000, "a.py:1: "),
    ],
    ids=["syntax", "name", "nesting"],
)
def test_a_mistake_in_a_file_is_found_as_it_is_loaded(source, message):
    with pytest.raises(tryst.ModelError, match=message):
        model_of(source)


def test_a_circle_of_waits_shows_the_python_lines():
    source = """
        async def take(a):
            await a.recv("in")

        async def actor(a):
            await take(a)
            await a.send("out", 1)
        """
    ring = 'actors.a.count = 2\nchannels = [{ each = 2, from = "a[i].out", to = "a[1 - i].in" }]'
    run = everywhere(model_of(source, ring))
    assert (run.cycle, list(run.blocked["where"]), run.ok) == (["a[0]", "a[1]"], ["a.py:2"] * 2, False)
    assert "a.recv(&quot;in&quot;)" in run.report().read_text()


def test_the_files_that_an_actor_imports_travel_with_the_model():
    write("parts/__init__.py", "")
    write("parts/times.py", "from . import base\nPAUSE = base.UNIT * 2")
    write("parts/base.py", "UNIT = 1")
    write("queue.py", "import queue\nasync def actor(a): a.record('real', hasattr(queue, 'Queue'))")
    source = "from parts.times import PAUSE\nasync def actor(a):\n    for _ in range(3): await a.delay(PAUSE)"
    model = model_of(source, 'actors.b.python = "queue.py:actor"')
    whole = everywhere(model)
    assert (whole.time, list(whole.records.value)) == (6, [True])
    assert model.sweep(seeds=1, out="study").runs.time[0] == 6
    assert model.run(out="paused", pause_at=3).end == "paused"

    write("parts/base.py", "UNIT = 2")
    assert model.sweep(seeds=1, out="study").runs.time[0] == 12
    # No checkpoint holds a Python actor, so this is a replay of the files as they were.
    assert "the Python actor `a`" in command("check", "m.toml").stderr
    assert "--trust" in command("resume", "paused").stderr
    assert result(tryst.resume("paused", nodes=2)) == result(whole)


def test_sets_and_the_usual_generators_give_one_result():
    async def actor(a):
        await a.delay(random.random())
        a.record("set", list(set("abcdefghij")))
        a.record("own", [expovariate(1), random.gauss(0, 1), random.randint(1, 10**18), random.choice("abc")])
        a.record("numpy", [np.random.exponential(), np.random.default_rng().random(), np.arange(2)])

    model = tryst.Model()
    model.actor("a", actor, count=3)
    first, second = everywhere(model), model.run(seed=2)
    for name, position in (("own", 0), ("own", 1), ("numpy", 0), ("numpy", 1)):
        assert len({value[position] for run in (first, second) for value in run.recorded(name).value}) == 6
    model.save("saved.toml")
    for hash_seed in ("1", "2"):
        ran = command(
            "run", "saved.toml", "--trust", "--json", env={**os.environ, "PYTHONHASHSEED": hash_seed}
        )
        assert json.loads(ran.stdout)["digest"] == first.digest


def test_actors_cannot_share_a_resource_behind_the_kernels_back():
    source = """
        made = []
        async def actor(a):
            made.append(a.resource("r"))
            await made[0].acquire()
        """
    with pytest.raises(tryst.RunError, match="a.py:4: this belongs to another actor"):
        model_of(source, "actors.a.count = 2").run()


def test_a_function_in_code_fails_with_its_own_line():
    model = tryst.Model()
    model.actor("a", fail := lambda a: 1 / 0)
    with pytest.raises(
        tryst.RunError, match=f" test_actors.py:{fail.__code__.co_firstlineno}: ZeroDivisionError"
    ):
        model.run()


def test_a_crash_of_the_interpreter_is_an_exception():
    with pytest.raises(tryst.RunError, match="status -6"):
        model_of("import os\ndef actor(a): os.abort()").run()


def test_a_queue_in_python_has_the_mean_wait_of_theory():
    async def shop(a):
        till = a.resource("till")
        while True:
            await a.delay(a.random.exponential(2))
            a.spawn(till.occupy(a.random.exponential(1)))

    model = tryst.Model(stop_time=4000, warmup=200)
    model.actor("shop", shop)
    wait = model.sweep(seeds=10, figures="till.wait").table.iloc[0]
    # In M/M/1 at half load, the wait is as long as the service.
    assert wait["low"] < 1 < wait["high"] < 1.15


def test_draws_and_properties_give_what_counting_gives():
    """Two dice show at most twelve, and are thrown at most two ticks apart. A throw can be lost."""

    async def die(a):
        await a.delay(a.between(1, 3))
        face = a.either(1, 2, 3, 4, 5, 6)
        if not a.maybe(0.1):
            a.publish("face", face)
        a.progress()

    model = tryst.Model(resolution=1, params={"most": 12})
    model.actor("die", die, count=2)
    model.claim("bounded", "sum(face) <= most")
    assert model.explore().exhaustive
    assert everywhere(model).properties.holds.all()

    fault = model.explore(params={"most": 11}).fault
    assert (fault["kind"], fault["name"]) == ("property", "bounded")
    replayed = model.run(params={"most": 11}, schedule=fault["schedule"], nodes=2)
    assert not replayed.ok and not replayed.properties.holds.any()

    model.claim("both", "any(face)", then="count(face) == 2", within=2)
    assert model.explore().fault["name"] == "both"
    model.tables["model"]["faults"] = 0
    assert model.explore().exhaustive
