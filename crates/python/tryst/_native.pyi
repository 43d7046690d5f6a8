from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Generic, Literal, TypeAlias, TypeVar, final, overload

from ._params import Params
from ._types import Notified, Transition

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[[], Any])
# A number in the model's unit, or a time with a unit such as "3 ms".
_Time: TypeAlias = float | str
_Policy: TypeAlias = Literal["fair", "priority"]

__version__: str

@final
class Actor:
    """The handle that an actor's function is given."""

    def send(self, port: str, value: Any = None) -> Awaitable[None]:
        """Gives a copy of the value to each of the port's channels, and ends when the last has taken it."""
    def recv(self, port: str, *, reserve: str | None = None) -> Awaitable[Any]:
        """Takes a value from one of the port's channels. With `reserve`, that output must be ready too."""
    def recv_numbered(self, port: str) -> Awaitable[tuple[Any, int]]:
        """As `recv`, and also gives the channel's number."""
    def send_all(self, port: str, value: Any) -> Awaitable[None]:
        """Sends on all of the port's channels in one step."""
    def send_each(self, port: str, values: Sequence[Any]) -> Awaitable[None]:
        """As `send_all`, with an item for each channel."""
    def recv_all(self, port: str) -> Awaitable[list[Any]]:
        """Receives on all of the port's channels in one step."""
    def choose(
        self,
        *branches: object,
        timeout: _Time | None = None,
        deadline: _Time | None = None,
        policy: _Policy = "fair",
    ) -> Awaitable[tuple[int | None, Any]]:
        """Carries out one branch, and gives its position and its result, or `(None, None)` on a timeout.

        A branch is a call without `await`, a task or a signal. One that is false is closed.
        """
    def propose(
        self,
        *events: str | Awaitable[Any],
        value: Any = None,
        timeout: _Time | None = None,
        several: bool = False,
        policy: _Policy = "fair",
        after: _Time = ...,
        mapped: bool = False,
        with_actor: str | None = None,
        serves: bool = False,
        terms: dict[str, Any] | None = None,
    ) -> Awaitable[Any]:
        """Waits for a Metro II event. Gives a `Notified`, None on a timeout, or with `several` a list."""
    def available(self, port: str) -> int:
        """How many values have arrived on the port's links."""
    def width(self, port: str) -> int:
        """The number of the port's channels."""
    def delay(self, duration: _Time) -> Awaitable[None]: ...
    def delay_through(self, duration: _Time, handler: Callable[[Any], Any]) -> Awaitable[None]:
        """Waits for a duration in all, and calls `handler(cause)` at each interrupt."""
    def wait_for_deadlock(self) -> Awaitable[None]:
        """Waits until nothing else can happen at the present time."""
    def stop(self) -> Awaitable[None]:
        """Ends the run. The actor needs `stops = true`."""
    def idle(self) -> None:
        """Marks the next wait as a proper place for the run to end."""
    @property
    def now(self) -> float: ...
    @property
    def remaining(self) -> float:
        """What was left of the last timeout, or of a delay that was interrupted."""
    def record(self, name: str, value: Any) -> None:
        """Writes a line of output."""
    def either(self, *options: _T) -> _T:
        """One of the options. A run draws it, and `explore` tries each."""
    def maybe(self, chance: float) -> bool:
        """Whether a fault with this chance happens. `explore` tries both."""
    def between(self, low: _Time, high: _Time) -> float:
        """A duration in this range. `explore` tries the ends, and where the order of events changes."""
    def publish(self, name: str, value: Any) -> None:
        """Sets a value that the model's properties can read."""
    def progress(self) -> None:
        """Marks a point that a sound model comes to again and again."""
    def observe(self, name: str, sample: float) -> None:
        """Adds a sample to a statistic."""
    def observe_open(self, name: str, age: float) -> None:
        """As the run ends, reports a wait that has not ended."""
    def level(self, name: str, value: float) -> None:
        """Sets a quantity that lasts, such as a queue's length."""
    def spend(self, name: str, amount: float) -> None:
        """Adds an amount at once to a level's integral."""
    @property
    def name(self) -> str: ...
    @property
    def index(self) -> int:
        """The actor's place in its `count`, from 0."""
    @property
    def params(self) -> Params: ...
    @property
    def random(self) -> Stream: ...
    def spawn(self, work: Awaitable[_T]) -> Task[_T]:
        """Starts a task, which first runs when the caller waits."""
    def signal(self) -> Signal: ...
    def join_all(self, *works: Awaitable[Any]) -> Awaitable[list[Any]]:
        """Waits for tasks and signals, and gives their results. Anything else is spawned first."""
    def join_any(
        self, *works: Awaitable[Any], timeout: _Time | None = None, deadline: _Time | None = None
    ) -> Awaitable[tuple[int | None, Any]]:
        """As `join_all`, but gives the position and the result of the first to end. The others run on."""
    def resource(
        self,
        name: str,
        *,
        capacity: float = 1,
        preemptive: bool = False,
        capacities: Sequence[Any] = ...,
        repeat_every: float = ...,
        phase: float = 0,
        column: str = ...,
    ) -> Resource: ...
    def container(self, name: str, *, capacity: float = ..., initial: float = 0) -> Resource: ...
    def store(self, name: str, *, capacity: float = ...) -> Resource: ...
    def shared(self, name: str) -> Resource:
        """A resource, a container or a store that the actor names in `uses`."""
    def on_prefire(self, function: _F) -> _F: ...
    def on_fire(self, function: _F) -> _F:
        """Makes this a firing actor, once its own function has returned."""
    def on_postfire(self, function: _F) -> _F: ...
    def on_finish(self, function: _F) -> _F:
        """Has a function called when the run ends in an orderly way."""
    def modal(
        self,
        initial: str,
        states: Iterable[str] | Mapping[str, Callable[[], Any] | None],
        transitions: Iterable[Transition],
    ) -> None:
        """Makes this a firing actor that is a state machine."""
    @property
    def partner(self) -> Notified | None:
        """In a firing, the event that its beginning has met."""
    @property
    def timestamp(self) -> float:
        """In a firing on a Ptides platform, the timestamp of the inputs. Elsewhere it is `now`."""
    def create(self, name: str, /, **params: Any) -> None: ...
    def remove(self, name: str) -> None: ...
    def connect(
        self, sender: str, receiver: str, *, capacity: float | None = None, latency: _Time | None = None
    ) -> None: ...
    def disconnect(self, sender: str, receiver: str) -> None: ...
    def _shield(self, is_raised: bool) -> int | None: ...
    def _restore_shield(self, outer: int | None) -> int | None: ...
    def _make_modal(self) -> bool: ...

@final
class Task(Generic[_T]):
    @property
    def done(self) -> bool: ...
    def interrupt(self, cause: Any = None) -> None: ...
    def __await__(self) -> Generator[None, None, _T]: ...

@final
class Signal:
    @property
    def done(self) -> bool: ...
    def set(self, value: Any = None) -> None: ...
    def __await__(self) -> Generator[None, None, Any]: ...

@final
class Hold:
    def release(self) -> None: ...
    def __enter__(self) -> Hold: ...
    def __exit__(self, kind: object, error: object, trace: object, /) -> None: ...

@final
class Resource:
    """A resource, which has slots; a container, which has an amount; or a store, which has items."""

    @overload
    def acquire(self, slots: int | None = None, *, priority: float = 0.0) -> Awaitable[Hold]: ...
    @overload
    def acquire(
        self,
        slots: int | None = None,
        *,
        priority: float = 0.0,
        timeout: _Time | None = None,
        deadline: _Time | None = None,
    ) -> Awaitable[Hold | None]: ...
    def release(self) -> None: ...
    def occupy(
        self,
        duration: _Time,
        *,
        slots: int | None = None,
        priority: float = 0.0,
        timeout: _Time | None = None,
        deadline: _Time | None = None,
    ) -> Awaitable[bool]: ...
    def put(
        self,
        value: Any,
        *,
        priority: float = 0.0,
        timeout: _Time | None = None,
        deadline: _Time | None = None,
    ) -> Awaitable[bool]: ...
    def get(
        self,
        amount: float | None = None,
        *,
        where: Callable[[Any], object] | None = None,
        priority: float = 0.0,
        timeout: _Time | None = None,
        deadline: _Time | None = None,
    ) -> Awaitable[Any]: ...
    def count(self) -> Awaitable[float]: ...
    def queued(self) -> Awaitable[int]: ...
    def capacity(self) -> Awaitable[float]: ...
    def set_capacity(self, capacity: float) -> Awaitable[None]: ...
    def __aenter__(self) -> Awaitable[Hold]: ...
    def __aexit__(self, kind: object, error: object, trace: object, /) -> Awaitable[None]: ...
    def _until_next_shift(self) -> float | None: ...
    def _change_shift(self) -> Awaitable[float]: ...

@final
class Stream:
    def uniform(self, low: _Time = ..., high: _Time = ...) -> float: ...
    def integer(self, low: int, high: int) -> int: ...
    def exponential(self, mean: _Time) -> float: ...
    def normal(self, mean: _Time = ..., sd: _Time = ...) -> float: ...
    def lognormal(self, mu: float, sigma: float) -> float: ...
    def weibull(self, shape: float, scale: _Time) -> float: ...
    def triangular(self, low: _Time, mode: _Time, high: _Time) -> float: ...
    def bounded(self, low: _Time, mean: _Time, high: _Time) -> float: ...
    def poisson(self, mean: float) -> int: ...
    def pareto(self, shape: float, scale: _Time) -> float: ...
    def erlang(self, stages: float, mean: _Time) -> float: ...
    def gamma(self, shape: float, scale: _Time) -> float: ...
    def weighted(self, weights: dict[_T, float]) -> _T: ...
    def empirical(self, values: Sequence[_T]) -> _T: ...
    def stream(self, name: str) -> Stream: ...

_Categories: TypeAlias = tuple[bytearray, list[str]]

def main(arguments: list[str], launcher: tuple[str, list[str]], library: str) -> int: ...
def read_columns(
    path: PathLike[str], name: str | None = None, statistic: str | None = None
) -> tuple[bytearray, _Categories, _Categories, tuple[str, Any]]: ...
def read_time(text: str, unit: str) -> float | None: ...
def students_t(count: int) -> float: ...
def hint(name: str, known: list[str]) -> str: ...
def running_actor() -> Actor | None: ...
def fail_running_actor(problem: str) -> None: ...
def own_stream() -> Stream | None: ...
def reseed(seed: Any) -> None: ...
def next_modal_step(done: tuple[str, int] | None, leaving: int, has_held: bool) -> tuple[str, int] | None: ...
def transition_event(source: str, target: str) -> str: ...
def unknown_state(name: str, states: list[str]) -> str: ...
