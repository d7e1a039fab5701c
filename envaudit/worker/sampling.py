"""Draws legal actions without touching the environment's own spaces or any global generator."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from envaudit.worker.apis import Choose
from envaudit.worker.apis.base import action_mask
from envaudit.worker.failures import Unusable, describe

_BLOCK = 64
_Draw = Callable[[Any], Any]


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

    def __call__(self, agent: Any, space: Any, observation: Any, info: Any) -> Any:
        try:
            known = self._draws.get(agent)
            if known is None or known[0] is not space:
                known = self._draws[agent] = (space, self._prepare(space))
            return known[1](action_mask(observation, info))
        except Exception as error:
            raise Unusable(f"no action can be drawn from its {type(space).__name__}: {describe(error)}") from error

    def _prepare(self, space: Any) -> _Draw:
        # Discrete and bounded Box are drawn here: Box.sample costs five times as much as a step of CartPole.
        spaces = sys.modules.get("gymnasium.spaces")
        if spaces is not None and type(space) is spaces.Discrete:
            size = int(space.n)
            ahead = _in_blocks(lambda: (space.start + self._rng.integers(size, size=_BLOCK)).astype(space.dtype))
            return lambda mask: next(ahead) if mask is None and space.n == size else self._discrete(space, mask)
        if spaces is not None and type(space) is spaces.Box and space.dtype.kind == "f":
            low = space.low.astype(np.float64)
            span = space.high - low
            if np.isfinite(span).all():
                shape = (max(1, _BLOCK * 8 // max(8, low.size)), *space.shape)
                boxes = _in_blocks(lambda: (low + span * self._shares(shape)).astype(space.dtype))
                return lambda mask: np.array(next(boxes))
        standard = _is_standard(space)
        if not standard:
            self._on_foreign_code()
        twin = copy.deepcopy(space) if standard else copy.copy(space)
        twin.seed(int(self._rng.integers(2**31)))
        return lambda mask: twin.sample() if mask is None else twin.sample(mask=_fitted(twin, mask))

    def _shares(self, shape: tuple[int, ...]) -> Any:
        shares = self._rng.random(shape)
        return shares if self._levels is None else (np.floor(shares * self._levels) + 0.5) / self._levels

    def _discrete(self, space: Any, mask: Any) -> Any:
        kind = space.dtype.type
        if mask is None or np.shape(mask) != (space.n,):
            return kind(space.start + self._rng.integers(space.n))
        legal = np.flatnonzero(mask)
        return kind(space.start + (legal[self._rng.integers(len(legal))] if len(legal) else 0))


class OneIllegalMove:
    """Chooses as `choose` does, but for one move that the mask forbids."""

    def __init__(self, choose: Choose, earliest: int, on_move: Callable[[], None]) -> None:
        self._choose, self._wait, self._on_move = choose, earliest, on_move
        self._made = False

    def __call__(self, agent: Any, space: Any, observation: Any, info: Any) -> Any:
        self._wait -= 1
        mask = action_mask(observation, info)
        if self._wait < 0 and not self._made and _is_flat(mask, space) and not np.all(mask):
            self._made = True
            self._on_move()
            return space.dtype.type(getattr(space, "start", 0) + np.flatnonzero(np.logical_not(mask))[0])
        return self._choose(agent, space, observation, info)


def _is_flat(mask: Any, space: Any) -> bool:
    return mask is not None and getattr(space, "shape", None) == () and np.shape(mask) == (getattr(space, "n", -1),)


def _in_blocks(draw: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    while True:
        yield from draw()


def _is_standard(space: Any) -> bool:
    parts = getattr(space, "spaces", ())
    parts = parts.values() if isinstance(parts, Mapping) else parts
    return type(space).__module__.startswith("gymnasium.") and all(map(_is_standard, parts))


def _fitted(space: Any, mask: Any) -> Any:
    """A mask in the form that `sample` takes: int8, and one for each part of a compound space."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return {key: _fitted(part, mask.get(key)) for key, part in parts.items()} if isinstance(mask, Mapping) else None
    if mask is None or type(space).__name__ == "Box":
        return None
    if parts is not None:
        return tuple(map(_fitted, parts, mask)) if len(mask) == len(parts) else None
    if hasattr(space, "nvec") and space.nvec.ndim == 1:
        flat = np.concatenate([np.ravel(part) for part in mask]).astype(np.int8)
        return tuple(np.split(flat, np.cumsum(space.nvec)[:-1])) if len(flat) == space.nvec.sum() else None
    if type(space).__name__ == "MultiBinary" and np.size(mask) == 2 * np.prod(space.shape):
        allowed = np.asarray(mask, bool).reshape(*space.shape, 2)  # whether 0 is, and whether 1 is
        return np.where(allowed.all(axis=-1), 2, allowed[..., 1]).astype(np.int8)
    return mask if isinstance(mask, tuple) else np.asarray(mask, np.int8)
