"""Looks for oddities in what an environment returns, in its spaces, and in what its resets leave behind."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import itertools
import json
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envaudit.core.text import clean
from envaudit.trajectory.decoding import decode, node_of
from envaudit.trajectory.encoding import Encoder
from envaudit.trajectory.play import Play
from envaudit.worker.apis import Adapter, Space
from envaudit.worker.failures import describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.observer import Call, Observer
from envaudit.worker.process import processes

_SAMPLES = 3
_FEW_RESETS, _MANY_RESETS = 30, 300
"""The resets of a batch while nothing is suspected, and afterwards."""
_ENOUGH_BYTES = 32 << 20
"""A batch ends early once it has added so much."""
LEAST_BYTES_A_RESET = 4096
LEAST_BYTES = 1 << 20


@dataclass(frozen=True)
class Oddities:
    notes: dict[str, str] = field(default_factory=dict)
    seeded_samples: dict[str, str] = field(default_factory=dict)
    """A digest of what each space gives after `seed(0)`."""


class OddityObserver(Observer[Oddities]):
    """Looks at the first play of its process, and in the end at the spaces."""

    def start(self) -> None:
        self._found: dict[str, str] = {}

    def before_play(self, env: Adapter, play: Play) -> None:
        self._env = env

    def after_call(self, call: Call) -> None:
        if call.play_index:
            return
        if not _is_finite(call.returned[1]):
            self._note("non-finite-reward", call, f"the reward is {clean(call.returned[1], 80)}")
        if "outside-space" in self._found:
            return
        with contextlib.suppress(Exception):  # a space that cannot answer is no oddity of the observation
            for name, space, value in call.env.observed():
                if not space.contains(value):
                    self._note("outside-space", call, _misfit(name, space, value))

    def finish(self) -> None:
        self.report(Oddities(self._found, _seeded_samples(self._env)))

    def _note(self, kind: str, call: Call, detail: str) -> None:
        if kind not in self._found:
            self._found[kind] = f"seed {call.play.seed}, step {call.outcome.step}: {detail}"
            self.report(Oddities(self._found))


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


def _seeded_samples(env: Adapter) -> dict[str, str]:
    """A space that does not repeat in one process is left out."""
    digests = {}
    for name, space in zip(("observation", "action"), env.spaces()):
        with contextlib.suppress(Exception):
            if space.name not in ("Box", "Discrete") and (digest := _sampled(space.native)) == _sampled(space.native):
                digests[name] = digest
    return digests


def _sampled(space: Any) -> str:
    twin = copy.deepcopy(space)
    twin.seed(0)
    return hashlib.sha256(Encoder().encode([twin.sample() for _ in range(_SAMPLES)])).hexdigest()


@dataclass(frozen=True)
class NotesJob(Job[Oddities]):
    """For the notes that need calls of their own: a Python scalar as an action, and memory over many resets.

    The body is the first action that was played after the seed.
    """

    seed: int
    watches_resets: bool

    def run(self, phase: Phase[Oddities]) -> None:
        builder = EnvBuilder(phase, time.process_time)
        env = builder.make()
        notes = _memory_growth(env) if self.watches_resets else {}
        phase.report(Oddities(notes))
        builder.report_seconds()
        action = decode(node_of(phase.body), revive=True)
        refusal = _error_of(env, self.seed, _plain(action)) if _has_scalars(action) else None
        # The same error for the action as it was drawn is a crash, which is a finding already.
        if refusal is not None and (self.watches_resets or refusal != _error_of(env, self.seed, action)):
            detail = f"the valid action {_plain(action)!r} is refused as a Python scalar: {refusal}"
            phase.report(Oddities({**notes, "python-scalar-refused": detail}))


def _error_of(env: Adapter, seed: int, action: Any) -> str | None:
    env.reset(seed)
    try:
        env.step(action)
    except Exception as error:
        return describe(error)
    return None


def _has_scalars(action: Any) -> bool:
    return any(map(_has_scalars, action.values())) if isinstance(action, dict) else isinstance(action, np.integer)


def _plain(action: Any) -> Any:
    if isinstance(action, dict):
        return {key: _plain(part) for key, part in action.items()}
    return int(action) if isinstance(action, np.integer) else action


def _memory_growth(env: Adapter) -> dict[str, str]:
    """Caches fill and then stop. Only growth that goes on through batch after batch counts."""
    seeds = itertools.count()
    if env.is_remade:
        env.reset(0)
    _batch(env, seeds, _FEW_RESETS)
    resets = grown = 0
    for most in (_FEW_RESETS, _FEW_RESETS, _MANY_RESETS, _MANY_RESETS, _MANY_RESETS):
        count, size = _batch(env, seeds, most)
        if size < LEAST_BYTES_A_RESET * count:
            return {}
        resets, grown = resets + count, grown + size
    if grown < LEAST_BYTES:
        return {}
    return {"memory-growth": f"memory grew by {grown / resets / 1024:,.0f} kB a reset, over {resets} resets"}


def _batch(env: Adapter, seeds: Iterator[int], most: int) -> tuple[int, int]:
    """The number of resets, and the bytes that they added."""
    before, count = processes.live_bytes(), 0
    while count == 0 or (count < most and processes.resident_bytes(os.getpid()) - before < _ENOUGH_BYTES):
        env.reset(None if env.is_remade else next(seeds))
        count += 1
    return count, processes.live_bytes() - before
