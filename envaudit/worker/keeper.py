"""Holds what an environment returned, as a replay buffer would, and sees whether it changes."""

from __future__ import annotations

from collections import deque
from dataclasses import asdict, dataclass
from typing import Any

from envaudit.core.frames import unpack
from envaudit.trajectory.difference import value_gaps
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.record import FIELDS, Outcome, OutcomeEncoder
from envaudit.worker.adapters import Returned
from envaudit.worker.journal import Journal

MAX_HELD_BYTES = 128 << 20
EAGER_STEPS = 10
"""These and all resets are also looked at after the next call, as a later one could put the old value back."""


@dataclass(frozen=True)
class _Held:
    play: int
    outcome: Outcome
    returned: Returned
    encoder: OutcomeEncoder
    size_bytes: int


class Keeper:
    """Reports, for each of the five fields, the earliest value that changed."""

    def __init__(self, journal: Journal, leniency: Leniency) -> None:
        self._journal, self._leniency = journal, Leniency(leniency.ignored)
        self._held: deque[_Held] = deque()
        self._followed: list[_Held] = []
        self._bytes = 0
        self._changed: dict[str, dict[str, Any]] = {}

    def keep(
        self, play: int, outcome: Outcome, returned: Returned, encoder: OutcomeEncoder, size_bytes: int, follow: bool
    ) -> None:
        """What is followed is looked at after every later call, which finds the call that changes it."""
        for followed in self._followed:
            self._look_at(followed, by=(play, outcome))
        if self._held and (self._held[-1].outcome.is_reset or self._held[-1].outcome.step <= EAGER_STEPS):
            self._look_at(self._held[-1], by=(play, outcome))
        held = _Held(play, outcome, returned, encoder, size_bytes)
        self._held.append(held)
        self._followed += [held] * follow
        self._bytes += size_bytes
        while self._bytes > MAX_HELD_BYTES and len(self._held) > 2:
            self._bytes -= self._held[0].size_bytes
            self._look_at(self._held.popleft())

    def look_at_all(self) -> None:
        for held in self._held:
            self._look_at(held)

    def _look_at(self, held: _Held, by: tuple[int, Outcome] | None = None) -> None:
        then = held.outcome
        encoded = held.encoder.encode(held.returned)
        if encoded == then.encoded:
            return
        place = [held.play, then.step, then.is_reset]
        for field, before, after in zip(FIELDS, unpack(then.encoded), unpack(encoded)):
            is_earliest = field not in self._changed or place < self._changed[field]["place"]
            gap = next(value_gaps(field, before, after, self._leniency), None) if is_earliest else None
            if gap is not None:
                changer = by and [by[0], by[1].step, by[1].is_reset]
                self._changed[field] = {"place": place, "by": changer, "gap": asdict(gap)}
                self._journal.report(changed=self._changed)
