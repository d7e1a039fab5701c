"""Copies an environment in the middle of an episode, and plays on with the copy and then with the original."""

from __future__ import annotations

import copy
import pickle
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from envaudit.trajectory.play import Play, PlayTerms, unpack_plays
from envaudit.trajectory.record import Outcome, Trajectory, frames_of
from envaudit.worker.apis import Adapter, Returned
from envaudit.worker.failures import describe
from envaudit.worker.job import Job, Phase
from envaudit.worker.loop import go_on, revived, roll_out, unrecorded
from envaudit.worker.making import EnvBuilder


class Way(str, Enum):
    DEEPCOPY = "deepcopy"
    PICKLE = "pickle"
    SPEC = "spec"
    """A new environment from what the old one says of itself. It plays from the start."""


@dataclass(frozen=True)
class Copied:
    refusal: str | None = None
    is_copied: bool = False
    error: str | None = None
    """That the copy raised."""
    rebuilder: str = ""
    """The function that made it from the spec, as `module:name`."""


@dataclass(frozen=True)
class CopyJob(Job[Copied]):
    """The body holds the play. The journal gets the copy's trajectory and then the original's, both from the start."""

    terms: PlayTerms
    way: Way
    step: int

    def run(self, phase: Phase[Copied]) -> None:
        builder = EnvBuilder(phase, time.process_time)
        env = builder.make()
        (play,) = unpack_plays(phase.body)
        actions, start = play.actions or (), []
        if self.way is not Way.SPEC:
            start = self._outcomes(roll_out(env, play.seed, map(revived, actions[: self.step])), [])
        try:
            twin = env.twin(self._copier(env, phase))
        except Exception as error:
            phase.report(Copied(refusal=describe(error)))
            return
        phase.report(Copied(is_copied=True))
        outcomes = list(start)
        try:
            self._outcomes(
                go_on(twin, map(revived, actions[self.step :])) if start else unrecorded(twin, play), outcomes
            )
        except Exception as error:
            phase.report(Copied(error=describe(error)))
        _write(phase, play, outcomes)
        if start:
            _write(phase, play, self._outcomes(go_on(env, map(revived, actions[self.step :])), start))
        builder.report_seconds()

    def _copier(self, env: Adapter, phase: Phase[Copied]) -> Callable[[Any], Any]:
        if self.way is Way.SPEC and (rebuild := env.rebuilder()) is not None:
            phase.report(Copied(rebuilder=f"{rebuild.__module__}:{rebuild.__name__}"))
            return rebuild
        return copy.deepcopy if self.way is Way.DEEPCOPY else lambda value: pickle.loads(pickle.dumps(value))

    def _outcomes(self, calls: Iterable[tuple[bool, Returned]], outcomes: list[Outcome]) -> list[Outcome]:
        encode, step = self.terms.encoder().encode, outcomes[-1].step if outcomes else 0
        for is_reset, returned in calls:
            step += not is_reset
            outcomes.append(Outcome(step, is_reset, encode(returned)))
        return outcomes


def _write(phase: Phase[Copied], play: Play, outcomes: list[Outcome]) -> None:
    phase.journal.write(b"".join(frames_of(Trajectory(play.seed, play.actions or (), tuple(outcomes)))))
