"""A model, and all that can be done with one."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from . import _functions, _points, _space, _toml
from ._command import Path as AnyPath
from ._command import Printed, command
from ._errors import ModelError
from ._frozen import Frozen
from ._result import produce, warn_of
from ._run import Run
from ._search import Search
from ._space import Names, Values
from ._study import Study
from ._tables import Composite, given
from ._values import Converter
from ._verdicts import Bounds, Exploration

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Params = Mapping[str, Any]
# The flags that say how a run is carried out or shown. Its result depends on none of them.
MANNER = {"nodes", "threads", "cluster", "placement", "profile", "save_profile", "metrics", "checkpoint_every", "label",
          "keep", "wall_limit", "report", "trace", "trace_actors", "trace_from", "trace_until"}  # fmt: skip


class Model(Composite):
    """A model that is built in code, or that `load` has read.

    The `settings` are the keys of `[model]`, such as `time_unit` and `stop_time`. Paths are relative to the
    present working directory.
    """

    def __init__(self, name: str = "model", *, params: Params | None = None, **settings: Any) -> None:
        super().__init__({"model": given(name=name, **settings), "params": dict(params or {})})
        self._path = Path(re.sub(r"[^\w-]", "_", name) + ".toml").absolute()
        # For a model from a file: the flags that it is loaded with, and its tables' text if they have been read.
        self._options: dict[str, Any] = {}
        self._is_from_file = False
        self._as_read: str | None = None

    def __repr__(self) -> str:
        return f"<tryst.Model {self._path.stem}>"

    def _repr_svg_(self) -> str | None:
        try:
            return self.graph("svg")
        except ModelError:
            # A model that is being built need not be whole yet.
            return None

    @property
    def tables(self) -> dict[str, Any]:
        if self._is_from_file and self._as_read is None:
            self._tables = tomllib.loads(self._file_as_toml())
            self._as_read = repr({"params": {}, **self._tables})
        return self._tables

    def _file_as_toml(self) -> str:
        if self._path.suffix.lower() not in (".amxmi", ".dbc", ".xml", ".moml"):
            text = self._path.read_bytes()
            return text.decode("utf-16" if text.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        return Frozen(self._path, False, self._options, {}).execute("import").checked().text

    def _is_as_in_file(self) -> bool:
        return self._is_from_file and self._as_read in (None, repr({"params": {}, **self._tables}))

    def _settings(self) -> dict[str, Any]:
        return self.tables.setdefault("model", {})  # type: ignore[no-any-return]

    def require(self, name: str, condition: str | bool) -> None:
        """Adds a requirement, as in `require("prompt", "triage.wait.p95 <= 15")`."""
        self.tables.setdefault("requirements", {})[name] = condition

    def claim(
        self, name: str, condition: str, *, then: str | None = None, within: float | str | None = None
    ) -> None:
        """Adds a property: a condition that always holds or, with `then`, one that leads to another."""
        is_invariant = then is None and within is None
        claim = condition if is_invariant else given(when=condition, then=then, within=within)
        self.tables.setdefault("properties", {})[name] = claim

    def _text(self, converter: Converter) -> str:
        return _toml.document(converter.convert("model", self.tables))

    def to_toml(self) -> str:
        """The model as TOML. `save` also writes the files that it names for DataFrames and functions."""
        return self._file_as_toml() if self._is_as_in_file() else self._text(Converter(_functions.as_source))

    def save(self, path: AnyPath) -> None:
        """Writes the model as TOML, with a file beside it for each DataFrame and each function in code.

        A `Path` in the model is written from the new file's folder. A path that is a string stays as it is.
        """
        path = Path(path)
        converter = Converter(_functions.as_source, saved_as=path)
        text = self._file_as_toml() if self._is_as_in_file() else self._text(converter)
        for name, own in {**converter.files, path.name: text}.items():
            path.with_name(name).write_text(own, encoding="utf-8", newline="")

    def _freeze(self, params: Params | None, converter: Converter | None = None, **options: Any) -> Frozen:
        converter = converter or Converter(_functions.as_pickle)
        settings = [f"{name}={converter.setting(name, value)}" for name, value in (params or {}).items()]
        options = {**given(**options), "set": settings}
        # A run may be made again after the working directory has changed.
        options.update(
            {name: os.path.abspath(options[name]) for name in ("mapping", "cluster") if name in options}
        )
        if self._is_as_in_file():
            return Frozen(self._path, False, {**self._options, **options}, converter.files)
        path = self._path.with_suffix(".toml")
        converter.files[path.name] = self._text(converter)
        return Frozen(path, True, options, converter.files)

    def check(self, *, params: Params | None = None, **options: Any) -> list[str]:
        """Raises a `ModelError` for a mistake, and gives the warnings. It runs none of the model's code."""
        return self._freeze(params, **options).execute("check").checked().warnings

    def run(
        self,
        *,
        seed: int | None = None,
        params: Params | None = None,
        nodes: int | None = None,
        threads: int | None = None,
        cluster: AnyPath | None = None,
        trace: bool = False,
        out: AnyPath | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Run:
        """Runs the model. Further options are the flags of `tryst run`, such as `mapping` or `pause_at`.

        Without `out`, the result's folder is deleted when the `Run` is.
        """
        options.update(seed=seed, nodes=nodes, threads=threads, cluster=cluster, trace=trace)
        frozen = self._freeze(params, **options)

        def trace_again() -> Run:
            same = {name: value for name, value in frozen.options.items() if name not in MANNER}
            again = Frozen(frozen.path, frozen.is_built, same, frozen.files)
            return produce(
                None,
                lambda folder: again.execute(
                    "run", progress, echoes=False, json=True, trace=True, out=folder
                ),
                lambda folder, _: Run(folder),
            )

        is_whole = (trace or options.get("report")) and not any(name.startswith("trace_") for name in options)
        run = produce(
            out,
            lambda folder: frozen.execute("run", progress, json=True, out=folder),
            lambda folder, _: Run(folder, None if is_whole else trace_again),
        )
        warn_of(run.warnings)
        return run

    def submit(self, cluster: AnyPath, *, params: Params | None = None, **options: Any) -> int:
        """Hands a run to a cluster, and gives the number that `Cluster.results` takes."""
        return int(
            self._freeze(params, cluster=cluster, **options).execute("run", detach=True).checked().text
        )

    def sweep(
        self,
        points: Mapping[str, Params] | Iterable[Params] | AnyPath | None = None,
        *,
        vary: Mapping[str, Iterable[Any]] | None = None,
        seeds: int = 10,
        figures: str | Iterable[str] = (),
        params: Params | None = None,
        out: AnyPath | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Study:
        """Runs the model at several points, each under the same seeds.

        `points` maps names to parameters, or is a list of parameters, a DataFrame or a CSV file. `vary` lists
        values for a grid. Further options are the flags of `tryst sweep`, such as `precision` or `cluster`.
        """
        converter, sheet = Converter(_functions.as_pickle), None
        if isinstance(points, (str, os.PathLike)):
            grid = {
                name: [converter.setting(name, own) for own in values]
                for name, values in (vary or {}).items()
            }
            options.update(
                points=points, vary=[f"{name}={','.join(values)}" for name, values in grid.items()]
            )
        elif points is not None or vary:
            sheet = _points.as_csv(points, vary or {}, {**self.params, **(params or {})}, converter)
        figure = [figures] if isinstance(figures, str) else list(figures)
        frozen = self._freeze(params, converter, seeds=seeds, figure=figure, **options)
        frozen.points = sheet
        study = produce(
            out,
            lambda folder: frozen.execute("sweep", progress, out=folder),
            lambda folder, printed: Study(folder, printed.text + shortfalls(printed)),
        )
        warn_of(study.warnings)
        return study

    def search(
        self,
        *,
        minimise: str | Iterable[str] = (),
        maximise: str | Iterable[str] = (),
        require: str | Iterable[str] = (),
        budget: int | None = None,
        place: Mapping[str, Names] | None = None,
        only_on: Mapping[str, Names] | None = None,
        together: Iterable[Names] = (),
        apart: Iterable[Names] = (),
        priorities: Names = (),
        offsets: Names | Mapping[str, Values] = (),
        capacities: Mapping[str, Values] | None = None,
        vary: Mapping[str, Values] | None = None,
        params: Params | None = None,
        out: AnyPath | None = None,
        progress: bool = True,
        **options: Any,
    ) -> Search:
        """Finds the best designs. What is free is as in `[search]`, and adds to the model's own.

        Further options are the flags of `tryst search`, such as `seed`, `bus` or `cluster`.
        """
        converter = Converter(_functions.as_pickle)
        options.update(
            minimise=_space.listed(minimise),
            maximise=_space.listed(maximise),
            require=_space.listed(require),
            place=_space.pairs(place),
            only_on=_space.pairs(only_on),
            together=_space.rules(together),
            apart=_space.rules(apart),
            priorities=_space.listed(priorities),
            offsets=_space.choices(offsets, converter)
            if isinstance(offsets, Mapping)
            else _space.listed(offsets),
            capacities=_space.choices(capacities, converter),
            vary=_space.choices(vary, converter),
        )
        frozen = self._freeze(params, converter, budget=budget, **options)
        search = produce(
            out,
            lambda folder: frozen.execute("search", progress, out=folder),
            lambda folder, printed: Search(folder, printed.text),
        )
        warn_of(search.warnings)
        return search

    def analyse(self, *, params: Params | None = None, **options: Any) -> Bounds:
        """Computes worst-case response times, without running the model."""
        summary = json.loads(self._freeze(params, **options).execute("analyse", json=True).checked().text)
        warn_of(summary["warnings"])
        return Bounds(summary)

    def explore(
        self,
        *,
        states: int | None = None,
        runs: int | None = None,
        params: Params | None = None,
        **options: Any,
    ) -> Exploration:
        """Tries all that the model leaves open, for a fault or for the proof that there is none."""
        printed = self._freeze(params, states=states, runs=runs, **options).execute("explore", json=True)
        # An order in which an actor fails is a finding, though the command's status is then that of an error.
        return Exploration(json.loads(printed.text or printed.checked().text))

    def graph(
        self,
        format: Literal["dot", "mermaid", "svg"] = "dot",
        *,
        params: Params | None = None,
        **options: Any,
    ) -> str:
        """The actors and channels, as a drawing."""
        return self._freeze(params, format=format, **options).execute("graph").checked().text


def shortfalls(printed: Printed) -> str:
    return "".join(f"warning: {note}\n" for note in printed.notes if "fell short" in note)


def load(
    path: AnyPath, *, platform: AnyPath | None = None, bind: Mapping[str, AnyPath] | None = None
) -> Model:
    """Reads and checks a model in TOML, Amalthea, DBC, SDF3 or MoML. The options are the command's."""
    model = Model()
    model._path, model._is_from_file = Path(path).absolute(), True
    scripts = [f"{name}={os.path.abspath(script)}" for name, script in (bind or {}).items()]
    model._options = given(platform=platform and os.path.abspath(platform), bind=scripts)
    model.check()
    return model


def of_text(text: str) -> Model:
    """A model from TOML that names no file."""
    tables = tomllib.loads(text)
    model = Model(tables["model"]["name"])
    model.tables.update(tables)
    return model


def new(folder: AnyPath, template: Literal["hello", "queue", "bank", "pipeline"] = "hello") -> Model:
    """Starts a model from a template, in a new folder."""
    command("new", f"--template={template}", "--", folder)
    return load(Path(folder, "model.toml"))


def kinds(name: str | None = None) -> str:
    """Describes the built-in kinds, or one of them."""
    return command("kinds", "--", *([name] if name else []))
