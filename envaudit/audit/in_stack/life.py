"""Finds the state that keeps growing across seeded resets, and lets an instance live on while it does."""

from __future__ import annotations

import contextlib
import sys
import time
import types
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.trajectory.difference import outcome_gaps
from envaudit.trajectory.play import PlayTerms, unpack_plays
from envaudit.trajectory.record import Outcome
from envaudit.worker.apis import Adapter
from envaudit.worker.attributes import name_of, small_values
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import unrecorded
from envaudit.worker.making import EnvBuilder
from envaudit.worker.observer import Call, Observer

_NOT_ENTERED = (type, types.ModuleType, types.FunctionType, types.MethodType, np.ndarray)
_MOST_SUMMED = 1 << 16
LEAST_REPEATS = 3
"""Two plays can leave other values by chance, as a time that was measured does."""


def amounts(env: Adapter) -> dict[str, float]:
    """The size of each small value in its layers, and in the classes and modules that all instances share."""
    layers = env.own_objects()
    kinds = dict.fromkeys(kind for layer in layers for kind in type(layer).__mro__[:-1])
    own = [
        kind
        for kind in kinds
        if not f"{kind.__module__}.".startswith(tuple(f"{name}." for name in env.framework_modules))
    ]
    modules = dict.fromkeys(filter(None, (sys.modules.get(kind.__module__) for kind in own)))
    found: dict[str, float] = {}
    for roots in (layers, own, list(modules)):
        values = small_values(roots, lambda kind: not issubclass(kind, _NOT_ENTERED), _amount)
        for path, value in values.items():
            if value is not None and value == value:
                name = name_of(roots, path)  # an instance's attribute has the name of its class's default
                found[name] = found.get(name, 0) + value
    return found


def _amount(value: Any) -> float | None:
    """A table of counts grows by its sum."""
    if isinstance(value, (int, float, np.integer, np.floating)):
        with contextlib.suppress(OverflowError):
            return float(value)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size <= _MOST_SUMMED:
        with np.errstate(all="ignore"):
            return float(value.sum(dtype=float))
    elif isinstance(value, (list, deque, set, dict)):
        parts = list(value.values() if isinstance(value, dict) else value) if len(value) <= _MOST_SUMMED else []
        return len(value) + sum(_amount(part) or 0 for part in parts if isinstance(part, (int, float, np.integer)))
    return None


@dataclass(frozen=True)
class Survivors:
    names: tuple[str, ...] = ()
    """Of the values that differ after two resets with one seed."""


class SurvivorObserver(Observer[Survivors]):
    def after_call(self, call: Call) -> None:
        if call.outcome.step == 0 and call.play_index == 0:
            self._first = amounts(call.env)
        elif call.outcome.step == 0:
            self.report(
                Survivors(tuple(name for name, now in amounts(call.env).items() if now != self._first.get(name)))
            )


@dataclass(frozen=True)
class Lived:
    repeats: int = 0
    """That were begun."""
    episodes: int = 0
    growing: tuple[str, ...] = ()
    """The values that moved one way in each of the first repeats."""
    has_changed: bool = False
    """The last repeat was not as the first."""


@dataclass(frozen=True)
class LifeJob(Job[Lived]):
    """Repeats the play in its body on one instance, until it goes otherwise or nothing grows any more."""

    terms: PlayTerms
    most_repeats: int

    def run(self, phase: Phase[Lived]) -> None:
        builder = EnvBuilder(phase, time.process_time)
        env, encode, leniency = builder.make(), self.terms.encoder().encode, self.terms.leniency
        (play,) = unpack_plays(phase.body)
        first: list[Outcome] = []
        before: dict[str, float] = {}
        rising: dict[str, bool] = {}
        episodes = 0
        for repeat in range(1, self.most_repeats + 1):
            phase.report(Lived(repeat, episodes))
            episodes += 1
            for call, (is_reset, returned) in enumerate(unrecorded(env, play)):
                outcome = Outcome(0, is_reset, encode(returned))
                episodes += 0 if is_reset else env.episodes_ended()
                if repeat == 1:
                    first.append(outcome)
                elif call >= len(first) or (
                    outcome != first[call] and any(outcome_gaps(first[call], outcome, leniency))
                ):
                    phase.report(Lived(has_changed=True))
                    return
            if repeat > LEAST_REPEATS and not rising:  # what has just filled up has had its play
                break
            now = amounts(env)
            moved = {name: value > before[name] for name, value in now.items() if value != before.get(name, value)}
            rising, before = dict(moved.items() if repeat == 2 else moved.items() & rising.items()), now
            if repeat == LEAST_REPEATS:
                phase.report(Lived(growing=tuple(sorted(rising))))
            if 2 <= repeat <= LEAST_REPEATS and not rising:
                break
        phase.report(Lived(episodes=episodes))
        builder.report_seconds()
