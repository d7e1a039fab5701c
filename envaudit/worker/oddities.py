"""Looks for oddities in what an environment returns, and in its spaces."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from envaudit.core.text import clean
from envaudit.trajectory.encoding import Encoder
from envaudit.trajectory.rollout import Played
from envaudit.worker.apis import Adapter, Space
from envaudit.worker.process.journal import Journal

_SAMPLES = 3


class Inspector:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._found: dict[str, str] = {}

    def inspect(self, env: Adapter, seed: int, step: int) -> None:
        if not _is_finite(env.returned[1]):
            self._note("non-finite-reward", f"seed {seed}, step {step}: the reward is {clean(env.returned[1], 80)}")
        if "outside-space" in self._found:
            return
        with contextlib.suppress(Exception):  # a space that cannot answer is no oddity of the observation
            for field, space, value in env.observed():
                if not space.contains(value):
                    self._note("outside-space", f"seed {seed}, step {step}: {_misfit(field, space, value)}")

    def _note(self, kind: str, detail: str) -> None:
        if kind not in self._found:
            self._found[kind] = detail
            self._journal.report(Played(oddities=self._found))


def _is_finite(reward: Any) -> bool:
    if isinstance(reward, float):
        return math.isfinite(reward)
    if isinstance(reward, Mapping):
        return all(map(_is_finite, reward.values()))
    if isinstance(reward, (list, tuple)):
        return all(map(_is_finite, reward))
    is_float = isinstance(reward, (np.ndarray, np.generic)) and reward.dtype.kind in "fc"
    return not is_float or bool(np.isfinite(reward).all())


def _misfit(field: str, space: Space, value: Any) -> str:
    parts = space.parts
    if isinstance(parts, dict) and isinstance(value, Mapping) and set(parts) == set(value):
        key = next(key for key in parts if not parts[key].contains(value[key]))
        return _misfit(f"{field}[{json.dumps(str(key))}]", parts[key], value[key])
    if space.bounds is not None and isinstance(value, np.ndarray):
        if value.shape != space.shape or not np.can_cast(value.dtype, space.dtype):
            return f"{field} is {value.dtype} of shape {value.shape}; its space is {space.dtype} of shape {space.shape}"
        low, high = space.bounds
        index = tuple(np.argwhere(~((value >= low) & (value <= high)))[0])
        place = field + "".join(f"[{position}]" for position in index)
        return f"{place} is {value[index]}, outside {low[index]} to {high[index]}"
    return f"{field} is {clean(repr(value), 80)}, which is not in {clean(space, 80)}"


def seeded_samples(env: Adapter) -> dict[str, str]:
    """A digest of what each space gives after `seed(0)`. A space that does not repeat in one process is left out."""
    digests = {}
    for name, space in zip(("observation", "action"), env.spaces()):
        with contextlib.suppress(Exception):
            if space.name not in ("Box", "Discrete"):
                first, second = _sampled(space.native), _sampled(space.native)
                digests.update({name: first} if first == second else {})
    return digests


def _sampled(space: Any) -> str:
    twin = copy.deepcopy(space)
    twin.seed(0)
    return hashlib.sha256(Encoder().encode([twin.sample() for _ in range(_SAMPLES)])).hexdigest()
