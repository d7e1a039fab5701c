"""Chooses the actions of a search: one that this state has not had yet, or the last one again."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from envaudit.worker.apis.base import action_mask
from envaudit.worker.apis.spaces import Kind, Space
from envaudit.worker.sampling import Sampler

_MOST_COUNTED_ACTIONS = 64
_IDLE_TRIES = 6
"""An action that changed nothing counts as tried so often."""
_REPEAT_CHANCES = (0.0, 0.6, 0.9, 0.97)


class Mover:
    """A way to choose actions, as `Sampler` is."""

    def __init__(self, rng: random.Random, levels: int | None) -> None:
        self._rng = rng
        self._sampler = Sampler(rng.getrandbits(31), self._note_foreign_code, levels)
        self._may_repeat = True
        self._repeat_chance = 0.0
        self._is_extreme = False
        self._last: dict[Any, tuple[Space, Any]] = {}
        self._counted: tuple[list[int], int] | None = None
        self.tries: list[int] = []
        """How often each action was taken in the present state. The search keeps one list for each."""

    def _note_foreign_code(self) -> None:
        """A custom space may know which of its actions are legal now."""
        self._may_repeat = False

    def begin(self, repeat_share: float) -> None:
        """Picks the manner of one outing. Such a share of them repeats actions."""
        self._repeat_chance = self._rng.choice(_REPEAT_CHANCES[1:]) if self._rng.random() < repeat_share else 0.0
        self._is_extreme = self._repeat_chance > 0 and self._rng.random() < 0.5
        self._last.clear()

    def note_idle(self) -> None:
        """The last action left the state as it was."""
        if self._counted is not None:
            tries, number = self._counted
            tries[number] += _IDLE_TRIES

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        mask, self._counted = action_mask(observation, info), None
        known, last = self._last.get(agent, (None, None))
        repeats = known is space and self._may_repeat and self._rng.random() < self._repeat_chance
        size = int(space.sizes) if space.kind is Kind.DISCRETE and space.name == "Discrete" else 0
        if 0 < size <= _MOST_COUNTED_ACTIONS and (mask is None or (np.shape(mask) == (size,) and np.any(mask))):
            legal = range(size) if mask is None else np.flatnonzero(mask).tolist()
            number = last if repeats and last in legal else self._least_tried(legal, size)
            self._last[agent] = (space, number)
            return space.dtype.type(space.starts + number)
        if repeats and mask is None:
            return last
        action = self._sampler(agent, space, observation, info)
        if self._is_extreme and self._may_repeat and space.spans() is not None:
            low, high = space.limits()
            action = np.where(action - low > high - action, high, low).astype(space.dtype)
        self._last[agent] = (space, action)
        return action

    def _least_tried(self, legal: Any, size: int) -> int:
        tries = self.tries
        tries += [0] * (size - len(tries))
        least = min(tries[number] for number in legal)
        chosen: int = self._rng.choice([number for number in legal if tries[number] == least])
        tries[chosen] += 1
        self._counted = (tries, chosen)
        return chosen
