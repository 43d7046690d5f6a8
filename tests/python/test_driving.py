"""Loading, building, running and studying models from Python."""

import datetime
import gc
import html
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats
from support import CONFIGS, PROJECT, command, result, until, write

import tryst

CLINIC = CONFIGS / "clinic/model.toml"
ENDLESS = 'actors.a.code = "while true do delay(1) if now() == 1000 then print(1) end end"'


def scripted(code, **settings):
    model = tryst.Model(**settings)
    model.actor("a", code=code)
    return model


def test_a_run_is_the_commands():
    run = tryst.load(CLINIC).run(seed=3, params={"nurses": 4}, nodes=2, placement="round-robin")
    assert command("run", CLINIC, "--seed=3", "--set=nurses=4", "--out=out").returncode in (0, 3)
    assert result(run) == result(tryst.open("out"))
    assert (run.end, run.time_unit, run.warnings) == ("deadlock", "min", [])
    assert run.stats.loc["triage.wait", "mean"] == run.summary["stats"]["triage.wait"]["mean"]
    assert list(run.requirements.met) == [run.ok]
    folder = run.folder
    del run
    gc.collect()
    assert not folder.exists()


def test_a_folder_of_the_first_release_opens():
    stored = PROJECT / "tests/compatibility/format-1/results"
    run = tryst.open(stored)
    assert run.records.to_dict("records") == list(map(json.loads, (stored / "records.jsonl").open()))
    assert len(run.stats) == len(run.summary["stats"]) > 0
    with pytest.raises(tryst.ModelError, match="has no result"):
        tryst.open(".")


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ("", "float64", []),
        ("1, 9007199254740993", "int64", [1, 9007199254740993]),
        ("1, 0.1, -1 / 0", "float64", [1, 0.1, float("-inf")]),
        ("0.5, 9007199254740993", "object", [0.5, 9007199254740993]),
        ("{ 1, 2 }, { 3, 4 }", "object", [[1, 2], [3, 4]]),
        ("1, 'é\\n', true", "object", [1, "é\n", True]),
    ],
)
def test_records_keep_their_values_in_the_plainest_column(values, kind, expected):
    records = scripted(f"for _, value in ipairs{{ {values} }} do record('x', value) end").run().records
    assert (list(records.columns), records.value.dtype, list(records.value)) == (
        ["time", "actor", "name", "value"],
        kind,
        expected,
    )


def test_samples_and_series_agree_with_a_sum_by_hand():
    model = tryst.Model(stop_time=25, time_unit="min")
    model.actor(
        "a",
        count=2,
        code="delay(5 + 10 * index) level('n', 2) observe('x', index + 1) delay(7) level('n', 0)",
    )
    run = model.run()
    assert run.samples("x").values.tolist() == [[5, "a[0]", 1], [15, "a[1]", 2]]
    assert run.series("n").values.tolist() == [[5, 2], [12, 0], [15, 2], [22, 0]]
    assert run.series("n", every="600s").values.tolist() == [[0, 1, 0, 2], [10, 1.4, 0, 2], [20, 0.8, 0, 2]]
    assert list(run.series("x", every=10)["count"]) == [1, 1, 0]
    with pytest.raises(tryst.Error, match="there is no statistic `y`"):
        run.samples("y")


def test_waits_that_have_not_ended_are_not_hidden():
    run = scripted("local r = resource('r') for _ = 1, 3 do spawn(r.occupy, r, 6) end", stop_time=10).run()
    assert list(run.stats.loc["r.wait", ["count", "open", "oldest"]]) == [2, 1, 10]
    with pytest.warns(tryst.ResultWarning, match="leave out 1 waits that had not ended"):
        run.samples("r.wait")


def test_a_trace_that_is_made_later_must_be_of_the_same_run():
    run = tryst.load(write("m.toml", "actors.a.code = \"observe('x', 1)\"")).run()
    write("m.toml", "actors.a.code = \"observe('x', 2)\"")
    with pytest.raises(tryst.Error, match="changed"):
        run.samples("x")


def test_a_comparison_is_students_paired_test():
    points = {"=base": {}, "more, 007": {"nurses": 4}, "7": {"doctors": 5}}
    study = tryst.load(CLINIC).sweep(points, seeds=8, figures=["triage.wait", "triage.wait.max"], out="study")
    assert list(study.table.point.unique()) == list(points)
    waits = study.runs.pivot(index="seed", columns="point", values="triage.wait")
    row = study.compare("more, 007").set_index(["point", "figure"]).loc["=base", "triage.wait"]
    interval = stats.ttest_rel(waits["=base"], waits["more, 007"]).confidence_interval()
    assert (row.low, row.high) == pytest.approx(tuple(interval), rel=1e-6) and row.low > 0
    own = tryst.open("study").compare({"point": "=base"})
    assert list(own.difference) == pytest.approx(list(study.table.difference.dropna()))
    with pytest.raises(tryst.Error, match="did you mean `=base`"):
        study.compare("base")


def test_points_come_as_grids_lists_frames_and_files():
    model = scripted("delay(params.x + params.y[1])", params={"x": 1, "y": [10]}, time_unit="min")

    def times(*points, **options):
        return list(model.sweep(*points, seeds=1, **options).runs.time)

    assert times(vary={"x": range(1, 3), "y": [[10], [20, 1]]}) == [11, 21, 12, 22]
    assert times([{}, {"x": datetime.timedelta(hours=1)}, {"x": "30s"}], params={"y": [0]}) == [1, 60, 0.5]
    assert times(pd.DataFrame({"x": [2, None]})) == [12, 11]
    assert times(write("points.csv", "x (h)\n1\n")) == [70]
    assert times({"only": {}}) == [11]


def test_a_study_with_a_point_that_fails_is_an_error_that_has_the_rest():
    with pytest.raises(tryst.RunError, match="x=-1: 2 of 2 runs failed") as raised:
        scripted("delay(params.x)", params={"x": 1}).sweep(vary={"x": [1, -1]}, seeds=2)
    assert list(raised.value.result.runs.end) == ["finished", "finished", "error", "error"]


def test_a_dataframe_is_a_table():
    frame = pd.DataFrame(
        {
            "Time": [datetime.time(6), datetime.time(18, 30)],
            "Stay (h)": [1.5, None],
            "gap": pd.to_timedelta(["90s", "1h"]),
            "code": ["007", "NA"],
            "open": [True, False],
        }
    )
    model = scripted("record('rows', params.rows)", params={"rows": []}, time_unit="min")
    assert model.run(params={"rows": frame}).records.value[0] == [
        {"time": 360, "stay": 90, "gap": 1.5, "code": "007", "open": True},
        {"time": 1110, "gap": 60, "code": "NA", "open": False},
    ]
    clinic = tryst.load(CLINIC)
    assert (
        clinic.run(params={"arrivals": pd.read_csv(CLINIC.with_name("arrivals.csv"))}).digest
        == clinic.run().digest
    )
    with pytest.raises(tryst.ModelError, match=r"arrivals_\w+.csv:3: .* row 2 has no rate"):
        clinic.run(params={"arrivals": pd.DataFrame({"time": [0, 1], "rate": [1, None]})})


PAUSE = 2


def pause_of(number):
    return PAUSE * number


async def worker(a):
    for row in a.params.jobs:
        await a.delay(pause_of(row["size"]))
        await a.send("out", row["size"])


def test_a_model_that_is_built_in_code_is_saved_as_toml_that_runs():
    model = tryst.Model(
        "line", stop_time=100, params={"jobs": pd.DataFrame({"size": [1, 3]}), "it's": "'\x7f\n"}
    )
    model.actor("cpu", kind="processor")
    model.actor("worker", worker)
    inner = model.composite("pair", inputs=["in"])
    inner.actor("echo", code="function fire()\n  record('got', recv('in'))\nend")
    inner.channel("in", "echo.in")
    model.actor("end", composite="pair")
    model.channel("worker.out", "end.in", capacity=float("inf"))
    model.map("end.echo", "cpu", time=5)
    model.require("quick", "cpu.response.max <= 4")
    run = model.run()
    assert (list(run.records.time), run.ok) == ([2, 8], False)
    Path("saved").mkdir()
    model.save("saved/line.toml")
    ran = command("run", "saved/line.toml", "--json", "--trust")
    assert (ran.returncode, json.loads(ran.stdout)["digest"]) == (3, run.digest)

    model.channel("worker.out", "nobody.in")
    with pytest.raises(tryst.ModelError, match='(?s)line.toml:.*`nobody`.*to = "nobody.in"'):
        model.run()


def test_a_loaded_model_can_be_changed_and_keeps_its_files():
    model = tryst.load(CLINIC)
    expected = model.run(params={"nurses": 5}).digest
    model.params["nurses"] = 5
    assert model.run().digest == expected != tryst.load(CLINIC).run().digest


def test_a_mistake_has_the_commands_message():
    write("m.toml", "actors.a.knd = 'source'")
    with pytest.raises(tryst.ModelError) as raised:
        tryst.load("m.toml")
    assert f"error: {raised.value}\n" == command("run", "m.toml").stderr
    with pytest.raises(tryst.ModelError, match="unexpected argument '--nodse'"):
        tryst.load(CLINIC).run(nodse=2)


def test_the_other_commands():
    brake = tryst.load(CONFIGS / "realtime/brake.toml")
    run = brake.run()
    bounds = brake.analyse().tasks.merge(run.tasks, on="name")
    assert len(bounds) > 1 and (bounds.worst <= bounds.bound).all()
    assert (
        "flowchart" in brake.graph("mermaid")
        and run.export("btf")[0].stat().st_size > 0
        and len(run.events) > 0
    )

    philosophers = tryst.load(CONFIGS / "philosophers.toml")
    found = philosophers.explore()
    assert philosophers.run(schedule=found.fault["schedule"]).cycle == found.fault["cycle"] != []
    hello = tryst.new("hello")
    assert hello.explore().exhaustive and hello.check() == []
    assert "digest" in hello.run().diff(run) and "queue" in tryst.kinds("queue")
    assert json.loads(tryst.command("schema"))["title"] == "A tryst model"

    write(
        "bus.dbc",
        'BU_: a\nBO_ 1 Speed: 8 a\nBA_DEF_ BO_ "GenMsgCycleTime" INT 0 100;\nBA_ "GenMsgCycleTime" BO_ 1 10;\n',
    )
    bus = tryst.load("bus.dbc")
    bus.save("bus.toml")
    assert tryst.load("bus.toml").run().digest == bus.run().digest


def test_a_notebook_gets_pages_in_which_text_stays_text():
    model = scripted("observe('</iframe><b>', 1)")
    assert model._repr_svg_().startswith("<svg") and tryst.Model()._repr_svg_() is None
    for page in (model.run()._repr_html_(), model.sweep(seeds=2)._repr_html_()):
        assert page.count("<") == 2 and "&lt;/iframe&gt;&lt;b&gt;" in html.unescape(page)


@pytest.fixture
def ctrl_c():
    """A job that a shell has put in the background ignores SIGINT, and so does a Python that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_other_threads_go_on_and_ctrl_c_ends_the_run_in_order(capsys, ctrl_c):
    def interrupt():
        until(lambda: "a: 1" in capsys.readouterr().out)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    model = tryst.load(write("m.toml", ENDLESS))
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        model.run(out="out")
    assert tryst.open("out").end == "interrupted"


def test_a_run_ends_with_its_caller():
    write("m.toml", ENDLESS)
    script = "import tryst; tryst.load('m.toml').run(out='out')"
    with subprocess.Popen([sys.executable, "-uc", script], stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        caller.kill()
    until(lambda: os.path.exists("out/summary.json"))


def test_it_runs_without_pandas():
    script = f"""
import sys
sys.modules["pandas"] = sys.modules["numpy"] = None
import tryst
run = tryst.load({str(CLINIC)!r}).run()
print(run.summary["stats"]["triage.wait"]["count"] > 0)
run.stats"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert ran.stdout == "True\n" and "`pip install pandas`" in ran.stderr
