"""Runs a subject's plays in fresh processes, and tells where two of them part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

from envaudit.core import protocol
from envaudit.core.jobs import Facts, Reply
from envaudit.runs.session import Asked, Session, Subject
from envaudit.trajectory.difference import Difference, Form, Leniency
from envaudit.trajectory.play import Play, PlayTerms, Rollout, Side, pack_plays, parting
from envaudit.trajectory.steadiness import WHOLE, Remainder
from envaudit.worker.job import Job
from envaudit.worker.jobs.play import PlayJob
from envaudit.worker.observer import Observer, named

_RETRIES_FOR_VALUES = 2


@dataclass(frozen=True)
class PlayRunner(Generic[Asked]):
    session: Session[Asked]
    subject: Subject
    remainder: Remainder = WHOLE
    """What is compared, where some of the environment does not replay."""
    sums_floats: bool = False
    """A large array of floats is recorded by sums that follow it."""
    spans_versions: bool = False
    """Its plays are held against those of other code."""

    @property
    def leniency(self) -> Leniency:
        given = self.session.options.leniency
        ignored = given.ignored + self.subject.waived_fields
        return self.remainder.added_to(replace(given, ignored=ignored, spans_versions=self.spans_versions))

    @property
    def replay_steps(self) -> int:
        return self.remainder.steps or protocol.REPLAY_STEPS

    def varied(self, **changes: Any) -> Self:
        return replace(self, subject=replace(self.subject, **changes))

    def within(self, timeout_seconds: float) -> Self:
        return self.varied(limits=replace(self.session.options.limits, timeout_seconds=timeout_seconds))

    @property
    def terms(self) -> PlayTerms:
        return PlayTerms(
            self.session.policy(self.subject.stack),
            self.leniency.ignored,
            self.leniency.tolerance,
            self.subject.keeps_all,
            self.subject.keeps_floats,
            self.sums_floats,
        )

    def run(self, job: Job[Facts], label: str, hash_seed: int, plays: Sequence[Play]) -> Reply[Facts]:
        return self.session.run(self.subject, job, hash_seed, pack_plays(plays), label)

    def play(
        self,
        label: str,
        hash_seed: int,
        plays: Sequence[Play],
        levels: int | None = None,
        observers: Sequence[Observer[Any]] = (),
    ) -> Rollout:
        job = PlayJob(replace(self.terms, levels=levels, observers=named(observers)))
        return Rollout.of(hash_seed, plays, self.run(job, label, hash_seed, plays))

    def draw(self, hash_seed: int, play: Play, levels: int | None = None) -> Side:
        """With new actions. A policy or a custom space may disturb the environment, so theirs are played again."""
        side = self.play(f"gen seed={play.seed}", hash_seed, [play], levels).last
        if side.rollout.facts.ran_foreign_code and side.trajectory.complete:
            return self.play(f"replay seed={play.seed}", hash_seed, [side.play]).last
        return side

    def part(self, left: Side, right: Side) -> Difference | None:
        return parting(left, right, self.leniency)

    def with_values(self, difference: Difference, left: Side, right: Side) -> Difference:
        """Large values are recorded as digests. Plays both sides again, keeping them at the step that differs."""
        if difference.gap.form is not Form.DIGEST:
            return difference
        for _ in range(_RETRIES_FOR_VALUES):
            again = self.part(self.again(left, difference), self.again(right, difference))
            if again is not None and again.step == difference.step:
                return again
        return difference

    def again(self, side: Side, difference: Difference) -> Side:
        """The play up to the difference, with its large values kept there."""
        *history, play = side.scene
        play = replace(play.cut(difference.steps_needed), whole_step=difference.step)
        return self.varied(closes=False).play("values", side.rollout.hash_seed, [*history, play]).last
