"""The log probability that a policy gives to each logged action. It needs no environment."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import cast

from envaudit.core.frames import unpack
from envaudit.core.target import Target
from envaudit.offline.in_stack.acting import Actor, source_of
from envaudit.trajectory.decoding import decode
from envaudit.worker.failures import Unusable
from envaudit.worker.job import Job, Phase


@dataclass(frozen=True)
class Probabilities:
    logs: list[list[float]] = field(default_factory=list)


@dataclass(frozen=True)
class ProbabilitiesJob(Job[Probabilities]):
    """The body holds a list of observations and actions for each episode."""

    source: Target
    greedy: bool

    def run(self, phase: Phase[Probabilities]) -> None:
        source = source_of(self.source)
        found: list[list[float | None]] = []
        for node in unpack(phase.body):
            actor = Actor(source, 0, self.greedy)
            found.append([])
            for observation, action in decode(node):
                found[-1].append(actor.log_probability(observation, action))
                phase.journal.beat()
            if None in found[-1]:
                raise Unusable("is and wis need a saved policy, or one with a `probability(observation, action)`")
        phase.report(Probabilities(cast(list[list[float]], found)))
