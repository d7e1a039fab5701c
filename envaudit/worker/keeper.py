"""Holds what an environment returned, as a replay buffer would, and sees whether it changes."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from envaudit.core.frames import unpack
from envaudit.trajectory.difference import value_gaps
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.record import FIELDS, Outcome, OutcomeEncoder
from envaudit.trajectory.rollout import Call, Change, Played
from envaudit.worker.apis import Returned
from envaudit.worker.process import processes
from envaudit.worker.process.journal import Journal

MAX_HELD_BYTES, LEAST_HELD = 128 << 20, 32
"""Once the process has grown by so much, no more outcomes are held at a time. Growth is measured and not added up,
as a small view can keep a large array alive."""
EAGER_STEPS = 10
"""These and all resets are also looked at after the next call, as a later one could put the old value back."""


@dataclass(frozen=True)
class _Held:
    play: int
    outcome: Outcome
    returned: Returned
    encoder: OutcomeEncoder


class Keeper:
    """Reports, for each of the five fields, the earliest value that changed."""

    def __init__(self, journal: Journal, leniency: Leniency, memory_mb: int) -> None:
        self._journal, self._leniency = journal, Leniency(leniency.ignored)
        self._held: deque[_Held] = deque()
        self._followed: list[_Held] = []
        self._room_bytes = min(MAX_HELD_BYTES, (memory_mb << 20) // 8)
        self._ceiling_bytes: int | None = None
        self._is_full = False
        self._changed: dict[str, Change] = {}

    def keep(self, play: int, outcome: Outcome, returned: Returned, encoder: OutcomeEncoder, follow: bool) -> None:
        """What is followed is looked at after every later call, which finds the call that changes it."""
        call = Call(play, outcome.step, outcome.is_reset)
        for followed in self._followed:
            self._look_at(followed, by=call)
        if self._held and (self._held[-1].outcome.is_reset or self._held[-1].outcome.step <= EAGER_STEPS):
            self._look_at(self._held[-1], by=call)
        held = _Held(play, outcome, returned, encoder)
        self._held.append(held)
        self._followed += [held] * follow
        if self._is_full and len(self._held) > LEAST_HELD:
            # The first stay, so that a ring of buffers shows when it comes round, however long it is.
            self._look_at(self._held[LEAST_HELD // 2])
            del self._held[LEAST_HELD // 2]
        elif len(self._held) % 8 == 0:
            self._ceiling_bytes = self._ceiling_bytes or processes.peak_bytes() + self._room_bytes
            self._is_full = processes.peak_bytes() > self._ceiling_bytes

    def look_at_all(self) -> None:
        for held in self._held:
            self._look_at(held)

    def _look_at(self, held: _Held, by: Call | None = None) -> None:
        then = held.outcome
        encoded = held.encoder.encode(held.returned)
        if encoded == then.encoded:
            return
        place = Call(held.play, then.step, then.is_reset)
        for field, before, after in zip(FIELDS, unpack(then.encoded), unpack(encoded)):
            is_earliest = field not in self._changed or place < self._changed[field].returned_by
            gap = next(value_gaps(field, before, after, self._leniency), None) if is_earliest else None
            if gap is not None:
                self._changed[field] = Change(place, by, gap)
                self._journal.report(Played(changed=self._changed))
