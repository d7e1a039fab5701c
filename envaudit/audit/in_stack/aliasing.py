"""Holds what an environment returned, as a replay buffer would, and sees whether it changes."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from envaudit.core.frames import unpack
from envaudit.trajectory.difference import Gap, Leniency, value_gaps
from envaudit.trajectory.record import FIELDS
from envaudit.worker.observer import Call, Observer
from envaudit.worker.process import processes

MAX_HELD_BYTES, LEAST_HELD = 128 << 20, 32
"""Once the process has grown by so much, no more outcomes are held at a time. Growth is measured and not added up,
as a small view can keep a large array alive."""
EAGER_STEPS = 10
"""These and all resets are also looked at after the next call, as a later one could put the old value back."""


class Moment(NamedTuple):
    """Which call, among the plays of a process."""

    play: int
    step: int
    is_reset: bool

    @classmethod
    def of(cls, call: Call) -> Moment:
        return cls(call.play_index, call.outcome.step, call.outcome.is_reset)


@dataclass(frozen=True)
class Change:
    """A value that changed after it was returned."""

    returned_by: Moment
    changed_by: Moment | None
    gap: Gap


@dataclass(frozen=True)
class Changes:
    changes: dict[str, Change] = field(default_factory=dict)
    """The earliest in each of the five fields."""


class AliasingObserver(Observer[Changes]):
    def start(self) -> None:
        self._leniency = Leniency(self.terms.ignored)
        self._held: deque[Call] = deque()
        self._followed: list[Call] = []
        """These are looked at after every later call, which finds the call that changes them."""
        self._room_bytes = min(MAX_HELD_BYTES, (self.limits.memory_mb << 20) // 8)
        self._ceiling_bytes: int | None = None
        self._is_full = False
        self._changes: dict[str, Change] = {}

    def after_call(self, call: Call) -> None:
        for followed in self._followed:
            self._look_at(followed, by=call)
        if self._held and (self._held[-1].outcome.is_reset or self._held[-1].outcome.step <= EAGER_STEPS):
            self._look_at(self._held[-1], by=call)
        self._held.append(call)
        if call.outcome.step == call.play.whole_step:
            self._followed.append(call)
        if self._is_full and len(self._held) > LEAST_HELD:
            # The first stay, so that a ring of buffers shows when it comes round, however long it is.
            self._look_at(self._held[LEAST_HELD // 2])
            del self._held[LEAST_HELD // 2]
        elif len(self._held) % 8 == 0:
            peak_bytes = processes.rough_peak_bytes()
            self._ceiling_bytes = self._ceiling_bytes or peak_bytes + self._room_bytes
            self._is_full = peak_bytes > self._ceiling_bytes

    def after_play(self) -> None:
        for held in self._held:
            self._look_at(held)

    def _look_at(self, held: Call, by: Call | None = None) -> None:
        encoded = held.encoder.encode(held.returned)
        if encoded == held.outcome.encoded:
            return
        moment = Moment.of(held)
        for name, before, after in zip(FIELDS, unpack(held.outcome.encoded), unpack(encoded)):
            is_earliest = name not in self._changes or moment < self._changes[name].returned_by
            gap = next(value_gaps(name, before, after, self._leniency), None) if is_earliest else None
            if gap is not None:
                self._changes[name] = Change(moment, None if by is None else Moment.of(by), gap)
                self.report(Changes(self._changes))
