"""The one play loop. It stands outside `apis`, as an error that passes through that package is the environment's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from envaudit.worker.apis import Adapter, Choose, Returned


def roll_out(env: Adapter, seed: int, actions: Iterable[Any]) -> Iterator[tuple[bool, Returned]]:
    """Yields what each call returned, and whether it was a reset. Only the first reset is seeded."""
    yield True, env.reset(seed)
    for action in actions:
        yield False, env.step(action)
        if env.over:
            yield True, env.reset(None)


def chosen_actions(env: Adapter, choose: Choose) -> Iterator[Any]:
    """Endless actions, each chosen when the loop asks for it."""
    while True:
        yield env.next_action(choose)
