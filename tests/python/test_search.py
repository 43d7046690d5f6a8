"""Searches from Python."""

import pytest

import tryst

CALLS = []


async def counter(actor):
    # A process that made a second run would count on.
    CALLS.append(1)
    await actor.delay(len(CALLS) * abs(actor.params["x"] - 3))


def tasks():
    model = tryst.Model(stop_time=40, params={"cores": 1, "costs": [4, 3, 2, 5]})
    model.actor("core", kind="processor", count="cores")
    model.actor("task", kind="task", count=4, params={"period": 10, "cost": "=costs[index + 1]"})
    return model


def test_the_front_is_a_frame_and_its_designs_are_models(tmp_path):
    search = tasks().search(
        place={"task": "core"},
        priorities="task",
        vary={"cores": range(1, 5)},
        together=["task[1]", "task[2]"],
        require="deadlines",
        minimise=["cores", "task[0].response+task[3].response+task[1].response"],
    )
    assert search.found and search.complete
    # On two cores the second task shares one with the first, and on three nobody waits but the third.
    assert search.front.iloc[:, 1:3].values.tolist() == [[2, 15], [3, 12]]
    assert search.designs["faults"].isna().any() and "Pareto front" in search._repr_html_()
    search.save(tmp_path / "kept")
    assert tryst.open(tmp_path / "kept").front.equals(search.front)
    model = search.model(2)
    del search
    assert model.run(nodes=2).stats.loc["task[3].response", "mean"] == 5


def test_a_search_that_finds_nothing_has_a_nearest():
    search = tasks().search(place={"task": "core"}, offsets={"task[0]": [0, 5]}, require="deadlines")
    assert not search.found and search.front.empty
    assert not search.nearest().run().requirements["met"].all()
    with pytest.raises(tryst.Error, match="none meets the requirements"):
        search.model()


def test_a_python_actor_starts_afresh_in_each_run():
    model = tryst.Model(params={"x": 0})
    model.actor("a", counter)
    search = model.search(vary={"x": [0, 1, 2, 4.5]}, minimise="time", jobs=1)
    assert sorted(search.designs["time"]) == [1, 1.5, 2, 3]
    assert search.model().run().time == 1
