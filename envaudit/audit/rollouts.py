"""Runs plays in a fresh process, and tells where two such runs part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from envaudit.audit.session import Session, Subject
from envaudit.core.jobs import Ending, Failure
from envaudit.core.results import Finding, Note, Verdict
from envaudit.trajectory.difference import Difference, first_difference
from envaudit.trajectory.play import Play, pack_plays
from envaudit.trajectory.record import Trajectory
from envaudit.trajectory.rollout import Rollout

_RETRIES_FOR_VALUES = 2


def placed_failure(rollout: Rollout, phase: str) -> Finding | None:
    """Its failure, at a seed and step."""
    if rollout.failure is None:
        return None
    if not rollout.trajectories or rollout.trajectories[-1].complete:
        return failure_finding(rollout.failure, phase)
    last = rollout.trajectories[-1]
    return replace(failure_finding(rollout.failure, phase), seed=last.seed, step=len(last.actions))


def notes_of(rollout: Rollout) -> list[Note]:
    unread = ", ".join(rollout.facts.get("unread", ()))
    notes = [Note("not-compared", f"these cannot be read, so were not compared: {unread}")] if unread else []
    return notes + lost_worker_notes(rollout.facts)


class CannotJudge(Exception):
    """A phase failed through the user's mistake or our own, not the environment's."""


def failure_finding(failure: Failure, phase: str) -> Finding:
    if failure.ending in (Ending.UNUSABLE, Ending.INTERNAL):
        raise CannotJudge(failure.message)
    kind = Verdict.TIMEOUT if failure.ending is Ending.TIMEOUT else Verdict.CRASHED
    place = f"in {failure.stage}: " if failure.stage in ("import", "make", "close") else ""
    return Finding(kind, place + failure.message, phase)


def lost_worker_notes(facts: dict[str, Any]) -> list[Note]:
    lost = facts.get("worker_lost")
    return [Note("worker-lost", f"a phase was run again, as its worker was lost: {lost}")] if lost else []


@dataclass(frozen=True)
class Roller:
    session: Session
    subject: Subject

    def roll(self, label: str, hash_seed: int, plays: Sequence[Play]) -> Rollout:
        reply = self.session.run(self.subject, "rollout", hash_seed, pack_plays(plays), label)
        return Rollout.of(hash_seed, plays, reply)

    def with_values(self, difference: Difference, left: tuple[Rollout, int], right: tuple[Rollout, int]) -> Difference:
        """Large values are recorded as digests. Plays both sides again, keeping them at the step that differs."""
        for _ in range(_RETRIES_FOR_VALUES if difference.gap.by_digest else 0):
            ours, theirs = (self._again(rollout, index, difference.step) for rollout, index in (left, right))
            again = first_difference(ours, theirs)
            if again is not None and again.step == difference.step:
                return again
        return difference

    def _again(self, rollout: Rollout, index: int, step: int) -> Trajectory:
        last = replace(rollout.plays[index].cut(step), whole_step=step)
        return self.roll("values", rollout.hash_seed, [*rollout.plays[:index], last]).trajectory(index)


def difference_finding(kind: Verdict, phase: str, seed: int, difference: Difference, sides: tuple[str, str]) -> Finding:
    gap = difference.gap
    when = "in the reset after this step, " if difference.is_reset and difference.step else ""
    detail = f"{when}{gap.field} is {gap.left} {sides[0]}, {gap.right} {sides[1]}"
    return Finding(kind, detail, phase, field=gap.field, seed=seed, step=difference.step, values=(gap.left, gap.right))
