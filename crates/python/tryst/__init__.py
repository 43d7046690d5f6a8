"""tryst simulates concurrent and embedded systems. One model and one seed give one result.

>>> model = tryst.load("clinic.toml")
>>> run = model.run(seed=3, params={"nurses": 4})
>>> run.stats

The manual's pages "tryst from Python" and "Actors in Python" describe the package.
"""

# Each worker and each run of a sweep imports this file, so the names are imported only when they are used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._cluster import Cluster as Cluster
    from ._command import command as command
    from ._errors import ClusterError as ClusterError
    from ._errors import Error as Error
    from ._errors import Interrupted as Interrupted
    from ._errors import ModelError as ModelError
    from ._errors import ResultWarning as ResultWarning
    from ._errors import RunError as RunError
    from ._folders import open as open
    from ._folders import resume as resume
    from ._model import Model as Model
    from ._model import kinds as kinds
    from ._model import load as load
    from ._model import new as new
    from ._native import Actor as Actor
    from ._native import Hold as Hold
    from ._native import Resource as Resource
    from ._native import Signal as Signal
    from ._native import Stream as Stream
    from ._native import Task as Task
    from ._params import Params as Params
    from ._run import Run as Run
    from ._search import Search as Search
    from ._study import Study as Study
    from ._tables import Composite as Composite
    from ._types import Notified as Notified
    from ._types import Transition as Transition
    from ._verdicts import Bounds as Bounds
    from ._verdicts import Exploration as Exploration

    __version__: str
else:
    _NAMES = {
        "_cluster": "Cluster",
        "_command": "command",
        "_errors": "ClusterError Error Interrupted ModelError ResultWarning RunError",
        "_folders": "open resume",
        "_model": "Model kinds load new",
        "_native": "Actor Hold Resource Signal Stream Task __version__",
        "_run": "Run",
        "_search": "Search",
        "_study": "Study",
        "_tables": "Composite",
        "_types": "Notified Transition",
        "_params": "Params",
        "_verdicts": "Bounds Exploration",
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = [name for name in _HOMES if name not in ("open", "__version__")]

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'tryst' has no attribute '{name}'")
        from importlib import import_module

        globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return list(_HOMES)
