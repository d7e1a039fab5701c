"""Runs a subject's plays in fresh processes, and tells where two of them part."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from envaudit.audit.cases import Case, difference_finding
from envaudit.audit.session import Session, Subject
from envaudit.core.jobs import Reply
from envaudit.core.results import Verdict
from envaudit.trajectory.difference import Difference, Form
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.play import Play, pack_plays
from envaudit.trajectory.rollout import Rollout, Side, parting

_RETRIES_FOR_VALUES = 2


@dataclass(frozen=True)
class Roller:
    session: Session
    subject: Subject

    @property
    def leniency(self) -> Leniency:
        given = self.session.options.leniency
        return replace(given, ignored=given.ignored + self.subject.waived_fields)

    def varied(self, **changes: Any) -> "Roller":
        return Roller(self.session, replace(self.subject, **changes))

    def within(self, timeout_seconds: float) -> "Roller":
        return self.varied(limits=replace(self.session.options.limits, timeout_seconds=timeout_seconds))

    def run(self, phase: str, label: str, hash_seed: int, plays: Sequence[Play], **arguments: Any) -> Reply:
        policy = self.session.policy(self.subject.stack)
        arguments.update(policy=policy and asdict(policy), **asdict(self.leniency))
        return self.session.run(self.subject, phase, hash_seed, pack_plays(plays), label, **arguments)

    def roll(self, label: str, hash_seed: int, plays: Sequence[Play]) -> Rollout:
        return Rollout.of(hash_seed, plays, self.run("rollout", label, hash_seed, plays))

    def part(self, left: Side, right: Side) -> Difference | None:
        return parting(left, right, self.leniency)

    def with_values(self, difference: Difference, left: Side, right: Side) -> Difference:
        """Large values are recorded as digests. Plays both sides again, keeping them at the step that differs."""
        for _ in range(_RETRIES_FOR_VALUES if difference.gap.form is Form.DIGEST else 0):
            again = self.part(self._again(left, difference), self._again(right, difference))
            if again is not None and again.step == difference.step:
                return again
        return difference

    def _again(self, side: Side, difference: Difference) -> Side:
        *history, play = side.scene
        play = replace(play.cut(difference.steps_needed), whole_step=difference.step)
        return self.varied(closes=False).roll("values", side.rollout.hash_seed, [*history, play]).last

    def divergence(self, phase: str, difference: Difference, left: Side, right: Side) -> Case:
        """The case of two processes that made the same calls."""
        difference = self.with_values(difference, left, right)
        *history, play = left.scene
        sides = ("in one fresh process", "in another")
        finding = difference_finding(Verdict.DIVERGED, phase, play.seed, difference, sides)
        play = play.reaching(max(play.steps, difference.steps_needed))
        return Case(finding, (*history, play), (left.rollout.hash_seed, right.rollout.hash_seed), difference.gap)
