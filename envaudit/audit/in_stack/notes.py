"""The notes that need calls of their own: a Python scalar as an action, and memory over many resets."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envaudit.trajectory.decoding import decode, node_of
from envaudit.worker.apis import Adapter
from envaudit.worker.failures import describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.making import EnvBuilder
from envaudit.worker.process import processes

GLANCE, STARE = 30, 300
"""The resets of a batch while nothing is suspected, and afterwards."""
_ENOUGH_BYTES = 32 << 20
"""A batch ends early once it has added so much."""
LEAST_BYTES_A_RESET = 4096
LEAST_BYTES = 1 << 20


@dataclass(frozen=True)
class Noted:
    oddities: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class NotesJob(Job[Noted]):
    """The body is the first action that was played after the seed."""

    seed: int
    watches_resets: bool

    def run(self, phase: Phase[Noted]) -> None:
        builder = EnvBuilder(phase, time.process_time)
        env = builder.make()
        notes = _memory_growth(env) if self.watches_resets else {}
        phase.report(Noted(notes))
        builder.report_seconds()
        action = decode(node_of(phase.body), revive=True)
        refusal = _error_of(env, self.seed, _plain(action)) if _has_scalars(action) else None
        # The same error for the action as it was drawn is a crash, which is a finding already.
        if refusal is not None and (self.watches_resets or refusal != _error_of(env, self.seed, action)):
            detail = f"the valid action {_plain(action)!r} is refused as a Python scalar: {refusal}"
            phase.report(Noted({**notes, "python-scalar-refused": detail}))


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
    _batch(env, seeds, GLANCE)
    resets = grown = 0
    for most in (GLANCE, GLANCE, STARE, STARE, STARE):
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
        env.reset(next(seeds))
        count += 1
    return count, processes.live_bytes() - before
