"""The package's exceptions."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Error(Exception):
    """Something that the `tryst` command reports as an error. The message is the command's."""


class ModelError(Error):
    """A mistake in a model or in the arguments. Nothing has run."""


class RunError(Error):
    """An actor has failed, or a limit was hit."""

    result: Any = None
    """The `Run` or the `Study` as far as it got, if there is one."""


class ClusterError(Error):
    """The workers or the cluster have failed."""


class ResultWarning(UserWarning):
    """A reason why a result may mislead."""


class Interrupted(Exception):
    """Raised in a task's wait by `task.interrupt(cause)`, or when the task's slots are preempted."""

    def __init__(self, cause: Any = None) -> None:
        self.cause = cause
