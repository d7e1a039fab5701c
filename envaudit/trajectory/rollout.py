"""A rollout: what one process made of a list of plays; and where two of them part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from envaudit.core.jobs import Failure, Reply
from envaudit.trajectory.difference import Difference, Form, Gap, first_difference
from envaudit.trajectory.leniency import EXACT, Leniency
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory, read_trajectories


@dataclass(frozen=True)
class Played:
    """What a process says of its plays, beside their trajectories."""

    observed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The facts of each observer that has reported any, by its name. `Observer.facts_of` reads them."""
    unread: tuple[str, ...] = ()
    """The types of values that could not be encoded."""
    ran_foreign_code: bool = False
    """A policy or a custom space ran between the calls, and may have disturbed the environment."""
    masked: bool = False
    illegal_moves: int = 0
    fork_failed: bool = False
    sibling_failure: str | None = None
    sites: dict[str, list[str]] = field(default_factory=dict)
    """For each pinned source of chance, the lines that drew from it."""


@dataclass(frozen=True)
class Rollout:
    hash_seed: int
    plays: tuple[Play, ...]
    trajectories: tuple[Trajectory, ...]
    failure: Failure | None
    facts: Played
    seconds: float = 0.0
    worker_lost: str | None = None

    @classmethod
    def of(cls, hash_seed: int, plays: Sequence[Play], reply: Reply[Played]) -> Rollout:
        trajectories = tuple(read_trajectories(reply.journal))
        return cls(hash_seed, tuple(plays), trajectories, reply.failure, reply.facts, reply.seconds, reply.worker_lost)

    @property
    def last(self) -> Side:
        return Side(self, len(self.plays) - 1)

    @property
    def sides(self) -> list[Side]:
        """The plays that were begun."""
        return [Side(self, index) for index in range(len(self.trajectories))]


@dataclass(frozen=True)
class Side:
    """One play of a rollout."""

    rollout: Rollout
    index: int = 0

    @property
    def trajectory(self) -> Trajectory:
        """Empty, if the process did not get that far."""
        if self.index < len(self.rollout.trajectories):
            return self.rollout.trajectories[self.index]
        return Trajectory(self.rollout.plays[self.index].seed, (), (), complete=False)

    @property
    def play(self) -> Play:
        """With the actions that were taken, where they were drawn."""
        play, actions = self.rollout.plays[self.index], self.trajectory.actions
        if play.actions is None:
            play = replace(play, steps=len(actions), actions=actions, most_steps=0)
        return play

    @property
    def scene(self) -> tuple[Play, ...]:
        """All that the process played, up to the end of this play. What a fork played has left no trace."""
        earlier = (Side(self.rollout, index).play for index in range(self.index))
        return (*(play for play in earlier if not play.is_forked), replace(self.play, is_forked=False))

    @property
    def raised(self) -> Failure | None:
        failure = self.rollout.failure
        is_last = self.index == len(self.rollout.trajectories) - 1 and not self.trajectory.complete
        return failure if is_last and failure is not None and failure.was_raised else None


def parting(left: Side, right: Side, leniency: Leniency = EXACT) -> Difference | None:
    """The first difference between two plays. A call that raises on one side and returns on the other is one."""
    difference = first_difference(left.trajectory, right.trajectory, leniency)
    if difference is not None:
        return difference
    shorter, longer = sorted((left, right), key=lambda side: len(side.trajectory.outcomes))
    failure, reached = shorter.raised, len(shorter.trajectory.outcomes)
    if failure is None or reached == len(longer.trajectory.outcomes):
        return None
    values = (f"an error ({failure.message})", "returned")
    outcome = longer.trajectory.outcomes[reached]
    gap = Gap.of("observation", values if shorter is left else values[::-1], Form.COURSE)
    return Difference(outcome.step, outcome.is_reset, gap)
