"""The calls of an actor that take several waits with the user's code between them."""

from __future__ import annotations

from . import _native
from ._errors import Interrupted
from ._native import Actor, Signal, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterable, Mapping
    from typing import Any

    from ._types import Transition


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function that may or may not wait."""
    result = function(*arguments)
    return await result if hasattr(result, "__await__") else result


def as_tasks(actor: Actor, works: Iterable[Awaitable[Any]]) -> list[Task[Any] | Signal]:
    return [work if isinstance(work, (Task, Signal)) else actor.spawn(work) for work in works]


async def join_all(actor: Actor, *works: Awaitable[Any]) -> list[Any]:
    return [await task for task in as_tasks(actor, works)]


async def join_any(
    actor: Actor, *works: Awaitable[Any], timeout: float | None = None, deadline: float | None = None
) -> tuple[int | None, Any]:
    return await actor.choose(*as_tasks(actor, works), timeout=timeout, deadline=deadline)


async def delay_through(actor: Actor, duration: float, handler: Callable[[Any], Any]) -> None:
    outer = actor._shield(False)
    try:
        while True:
            try:
                return await actor.delay(duration)
            except Interrupted as interrupt:
                duration, cause = actor.remaining, interrupt.cause
            # An interrupt that comes while the handler runs is handled after it.
            actor._shield(True)
            try:
                await call(handler, cause)
            finally:
                actor._shield(False)
    finally:
        if outer is not None:
            actor._restore_shield(outer)


def modal(
    actor: Actor,
    initial: str,
    states: Iterable[str] | Mapping[str, Callable[[], Any] | None],
    transitions: Iterable[Transition],
) -> None:
    from ._types import Transition

    refinements = dict(states) if isinstance(states, dict) else dict.fromkeys(states)
    listed = [Transition(*transition) for transition in transitions]
    for name in [initial, *(end for transition in listed for end in transition[:2])]:
        if name not in refinements:
            raise RuntimeError(_native.unknown_state(name, list(refinements)))
    leaving = {name: [own for own in listed if own.source == name] for name in refinements}
    state = initial

    async def fire() -> None:
        nonlocal state
        choices, step, has_held = leaving[state], None, False
        while step := _native.next_modal_step(step, len(choices), has_held):
            phase, position = step
            if phase == "propose state":
                await actor.propose(state)
            elif phase == "refine":
                if refinement := refinements[state]:
                    await call(refinement)
            else:
                _, target, guard, action, event = choices[position]
                if phase == "guard":
                    has_held = guard is None or bool(await call(guard))
                elif phase == "propose transition":
                    await actor.propose(event or _native.transition_event(state, target))
                elif phase == "act" and action:
                    await call(action)
                elif phase == "enter":
                    state = target

    actor._make_modal()
    actor.on_fire(fire)


def add_to(actor_class: type[Actor]) -> None:
    for method in (join_all, join_any, delay_through, modal):
        setattr(actor_class, method.__name__, method)
