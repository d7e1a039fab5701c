"""Draws legal actions without touching the environment's own spaces or any global generator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from envaudit.worker.apis.base import Choose, action_mask
from envaudit.worker.apis.spaces import Kind, Space
from envaudit.worker.failures import Unusable, describe

_BLOCK = 64
_Draw = Callable[[Space, Any], Any]
"""From the space as it is now, and the mask."""


class Sampler:
    def __init__(
        self, seed: int, on_foreign_code: Callable[[], None] = lambda: None, levels: int | None = None
    ) -> None:
        """`on_foreign_code` hears that a custom space is sampled, which may disturb the environment.

        With `levels`, each number of a bounded Box takes one of so many values, so that the actions pack well.
        """
        self._levels = levels
        self._on_foreign_code = on_foreign_code
        self._rng = np.random.default_rng(seed)
        self._draws: dict[Any, tuple[Any, _Draw]] = {}

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        source = space if space.native is None else space.native
        try:
            known = self._draws.get(agent)
            if known is None or known[0] is not source:
                known = self._draws[agent] = (source, self._prepare(space))
            return known[1](space, action_mask(observation, info))
        except Unusable:
            raise
        except Exception as error:
            raise Unusable(f"no action can be drawn from its {space.name}: {describe(error)}") from error

    def _prepare(self, space: Space) -> _Draw:
        own = space.own_draw(lambda: int(self._rng.integers(2**31)), self._on_foreign_code)
        if own is not None:
            return lambda _, mask: own(mask)
        if space.kind is Kind.DISCRETE:
            size = int(space.sizes)
            ahead = _in_blocks(lambda: (space.starts + self._rng.integers(size, size=_BLOCK)).astype(space.dtype))

            def draw(now: Space, mask: Any) -> Any:
                nonlocal space  # the next block starts where the space then does
                space = now
                return next(ahead) if mask is None and int(now.sizes) == size else self._discrete(now, mask)

            return draw
        if (spans := space.spans()) is not None:
            low = space.limits()[0].astype(np.float64)
            shape = (max(1, _BLOCK * 8 // max(8, low.size)), *space.shape)
            boxes = _in_blocks(lambda: (low + spans * self._shares(shape)).astype(space.dtype))
            return lambda _, mask: np.array(next(boxes))
        return self._any

    def _shares(self, shape: tuple[int, ...]) -> Any:
        shares = self._rng.random(shape)
        return shares if self._levels is None else (np.floor(shares * self._levels) + 0.5) / self._levels

    def _discrete(self, space: Space, mask: Any) -> Any:
        size = int(space.sizes)
        if mask is None or np.shape(mask) != (size,):
            return space.dtype.type(space.starts + self._rng.integers(size))
        legal = np.flatnonzero(mask)
        return space.dtype.type(space.starts + (legal[self._rng.integers(len(legal))] if len(legal) else 0))

    def _any(self, space: Space, mask: Any) -> Any:
        """One value at a time. A mask that cannot be obeyed is an error, as an illegal move could pass for a crash."""
        if space.kind is Kind.DISCRETE:
            return self._discrete(space, mask)
        if space.kind in (Kind.DICT, Kind.TUPLE):
            masks = mask if isinstance(mask, Mapping) else dict(enumerate(() if mask is None else mask))
            if not masks.keys() <= dict(space.keyed_parts()).keys():
                raise ValueError("the mask does not have one entry for each part")
            values = {key: self._any(part, masks.get(key)) for key, part in space.keyed_parts()}
            return values if space.kind is Kind.DICT else tuple(values.values())
        if space.kind is None:
            raise ValueError("its values are not known; give a --policy")
        if mask is not None:
            raise ValueError("only a single choice can be masked")
        low, high = space.limits()
        if space.dtype.kind != "f":
            return self._rng.integers(low, high, space.shape, endpoint=True).astype(space.dtype)
        if (spans := space.spans()) is not None:
            return np.asarray(low + spans * self._shares(space.shape), space.dtype)
        centre = np.clip(0, low, high)
        return np.asarray(np.clip(centre + self._rng.normal(size=space.shape), low, high), space.dtype)


class OneIllegalMove:
    """Chooses as `choose` does, but for one move that the mask forbids."""

    def __init__(self, choose: Choose, earliest: int) -> None:
        self._choose = choose
        self._wait = earliest
        self.has_moved = False

    def __call__(self, agent: Any, space: Space, observation: Any, info: Any) -> Any:
        self._wait -= 1
        mask = action_mask(observation, info)
        is_flat = mask is not None and space.shape == () and np.shape(mask) == (space.sizes,)
        if self._wait < 0 and not self.has_moved and is_flat and not np.all(mask):
            self.has_moved = True
            return space.dtype.type(space.starts + np.flatnonzero(np.logical_not(mask))[0])
        return self._choose(agent, space, observation, info)


def _in_blocks(draw: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    while True:
        yield from draw()
