"""Holds the actions and options that an environment was given, and sees whether they change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from envaudit.trajectory.decoding import node_of
from envaudit.trajectory.difference import Gap, value_gaps
from envaudit.trajectory.encoding import action_encoder
from envaudit.worker.observer import Call, Observer

_FIXED = (np.generic, int, float, str, type(None))


class Altered(NamedTuple):
    step: int
    """That was given the value. 0 is the reset."""
    by_step: int
    gap: Gap


@dataclass(frozen=True)
class Arguments:
    has_objects: bool = False
    """Its actions are not plain numbers or texts, which nobody can change."""
    altered: Altered | None = None


class ArgumentObserver(Observer[Arguments]):
    def start(self) -> None:
        self._encode = action_encoder().encode
        self._held: list[tuple[int, Any, bytes]] = []
        self._seen = Arguments()
        self._step = 0

    def before_reset(self, options: Any) -> None:
        self._held.append((0, options, self._encode(options)))

    def before_step(self, action: Any) -> None:
        self._step += 1
        if not isinstance(action, _FIXED):
            self._held.append((self._step, action, self._encode(action)))
            if not self._seen.has_objects:
                self._tell(Arguments(True, self._seen.altered))

    def after_call(self, call: Call) -> None:
        if self._held and self._held[-1][0] == self._step:
            self._look_at(*self._held[-1])

    def after_play(self) -> None:
        for held in self._held:
            self._look_at(*held)
        self._held = []

    def _look_at(self, step: int, value: Any, before: bytes) -> None:
        if self._seen.altered is None and (now := self._encode(value)) != before:
            gap = next(value_gaps("action" if step else "options", node_of(before), node_of(now)), None)
            if gap is not None:
                self._tell(Arguments(self._seen.has_objects, Altered(step, self._step, gap)))

    def _tell(self, seen: Arguments) -> None:
        if seen != self._seen:
            self._seen = seen
            self.report(seen)
