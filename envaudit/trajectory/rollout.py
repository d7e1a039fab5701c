"""A rollout: what one process made of a list of plays; and where two of them part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envaudit.core.jobs import Ending, Failure, Reply
from envaudit.trajectory.difference import Difference, Gap, first_difference
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import Trajectory, read_trajectories


@dataclass(frozen=True)
class Rollout:
    """What one process made of a list of plays."""

    hash_seed: int
    plays: tuple[Play, ...]
    trajectories: tuple[Trajectory, ...]
    failure: Failure | None
    facts: dict[str, Any]

    @classmethod
    def of(cls, hash_seed: int, plays: Sequence[Play], reply: Reply) -> Rollout:
        return cls(hash_seed, tuple(plays), tuple(read_trajectories(reply.journal)), reply.failure, reply.facts)

    def trajectory(self, index: int) -> Trajectory:
        """Empty, if the process did not get that far."""
        if index < len(self.trajectories):
            return self.trajectories[index]
        return Trajectory(self.plays[index].seed, (), (), complete=False)

    def raised_in(self, index: int) -> Failure | None:
        is_last = index == len(self.trajectories) - 1 and not self.trajectories[index].complete
        raised = self.failure is not None and self.failure.ending in (Ending.RAISED, Ending.NEEDS_DEPENDENCY)
        return self.failure if is_last and raised else None


def parting(left: tuple[Rollout, int], right: tuple[Rollout, int]) -> Difference | None:
    """The first difference between two plays. A call that raises on one side and returns on the other is one."""
    ours, theirs = (rollout.trajectory(index) for rollout, index in (left, right))
    difference = first_difference(ours, theirs)
    if difference is not None:
        return difference
    (rollout, index), longer = (left, theirs) if len(ours.outcomes) < len(theirs.outcomes) else (right, ours)
    failure, reached = rollout.raised_in(index), len(rollout.trajectory(index).outcomes)
    if failure is None or reached == len(longer.outcomes):
        return None
    values = (f"an error ({failure.message})", "returned")
    outcome = longer.outcomes[reached]
    return Difference(
        outcome.step, outcome.is_reset, Gap("observation", *(values if longer is theirs else values[::-1]))
    )
