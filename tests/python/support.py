import subprocess
import sys
import textwrap
import time
from pathlib import Path

PROJECT = Path(__file__).parents[2]
CONFIGS = PROJECT / "configs"
TRYST = Path(sys.executable).with_name("tryst")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def command(*words, **options):
    return subprocess.run([TRYST, *map(str, words)], capture_output=True, text=True, check=False, **options)


def result(run):
    """All of a run that may not depend on how it was carried out."""
    summary = {key: value for key, value in run.summary.items() if key != "run"}
    return summary, (run.folder / "records.jsonl").read_text()


def everywhere(model, **options):
    """Runs a model in one process, on threads and on nodes, and insists on one result."""
    alone = model.run(**options)
    for manner in ({"threads": 2}, {"nodes": 3}):
        assert result(model.run(placement="round-robin", **manner, **options)) == result(alone), manner
    return alone


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)
    return found
