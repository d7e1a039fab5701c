"""The one play loop. It stands outside `apis`, as an error that passes through that package is the environment's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.play import Play
from envaudit.worker.apis import Adapter, Choose, Returned
from envaudit.worker.failures import Unusable, describe


def roll_out(env: Adapter, seed: int, actions: Iterable[Any], options: Any = None) -> Iterator[tuple[bool, Returned]]:
    """Yields what each call returned, and whether it was a reset. Only the first reset has the seed and the options."""
    yield True, env.reset(seed) if options is None else env.reset_with(seed, options)
    yield from go_on(env, actions)


def unrecorded(env: Adapter, play: Play) -> Iterator[tuple[bool, Returned]]:
    """The calls of a play with stored actions, and none of its disturbances."""
    if play.is_primed:
        env.reset(play.seed)
    options = None if play.options is None else revived(play.options, "reset options")
    return roll_out(env, play.seed, map(revived, play.actions or ()), options)


def go_on(env: Adapter, actions: Iterable[Any]) -> Iterator[tuple[bool, Returned]]:
    for action in actions:
        yield False, env.step(action)
        if env.over:
            yield True, env.reset(None)


def chosen_actions(env: Adapter, choose: Choose) -> Iterator[Any]:
    """Endless actions, each chosen when the loop asks for it."""
    while True:
        yield env.next_action(choose)


def revived(encoded: bytes, what: str = "actions") -> Any:
    """A new object each time, so that the environment may keep it or change it."""
    try:
        return decode(node_of(encoded), revive=True)
    except Exception as error:
        raise Unusable(f"its {what} cannot be stored for a replay: {describe(error)}") from error
