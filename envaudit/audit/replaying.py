"""One play in two processes of separately started interpreters.

The process that draws the actions is also the first side of the comparison, so a play costs two rollouts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from envaudit.audit.cases import Case, Evidence, divergence_case, failure_case
from envaudit.audit.checks.base import Context, checks_of
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import first_difference
from envaudit.trajectory.play import Play, Rollout, Side
from envaudit.trajectory.steadiness import Pair


@dataclass
class Replayed:
    phase: str
    drawn: Rollout
    reference: Side
    """The trajectory on a new instance that nothing else has touched."""
    rollouts: list[Rollout] = field(default_factory=list)
    failures: list[Case] = field(default_factory=list)
    divergence: Case | None = None
    differing: list[Pair] = field(default_factory=list)
    restored: bool | None = None
    unrestored: Side | None = None
    """A second `reset(seed)` that gave another observation."""

    @property
    def is_steady(self) -> bool:
        return not (self.divergence or self.failures) and self.reference.trajectory.complete

    def take(self, rollout: Rollout, phase: str) -> None:
        self.rollouts.append(rollout)
        if (case := failure_case(rollout, phase)) is not None:
            self.failures.append(case)

    def again(self, runner: PlayRunner[Settings], hash_seeds: Sequence[int], steps: int) -> None:
        """Its start, in further interpreters."""
        start = self.reference.play.cut(steps)
        label = f"{self.phase} seed={start.seed} start"
        for spot in together([partial(runner.play, label, hash_seed, [start]) for hash_seed in hash_seeds]):
            self.compare(runner, spot)

    def compare(self, runner: PlayRunner[Settings], rollout: Rollout) -> None:
        left, right = self.reference, Side(rollout)
        difference = runner.part(left, right)
        # Once two games have parted, the actions drawn for one need not fit the other.
        if difference is None or not right.raised:
            self.take(rollout, self.phase)
        if difference is None and left.raised:
            self.take(left.rollout, self.phase)
        if difference is not None:
            self.differing.append((left, right))
            self.divergence = self.divergence or divergence_case(runner, self.phase, difference, left, right)

    def check_restore(self, runner: PlayRunner[Settings], rollouts: list[Rollout]) -> None:
        for rollout in rollouts:
            if len(rollout.trajectories) < 2 or not rollout.trajectories[1].outcomes:
                continue
            difference = first_difference(rollout.trajectories[0], rollout.trajectories[1], runner.leniency)
            self.restored = difference is None or not difference.gap.field.startswith("observation")
            if not self.restored:
                self.unrestored = Side(rollout, 1)
                return


def replayed(context: Context, phase: str, asked: Play, hash_seeds: tuple[int, int]) -> Replayed:
    """The first process is observed. Each plays the seeded reset once more in the end."""
    runner, seed, (our_hash_seed, their_hash_seed) = context.runner, asked.seed, hash_seeds
    first_phase = "gen" if phase == "replay" else phase
    observers = [observer for check in checks_of(context.phases) for observer in check.observers]
    left = runner.play(f"{first_phase} seed={seed}", our_hash_seed, [asked, Play(seed)], observers=observers)
    result = Replayed(phase, left, Side(left))
    result.take(left, first_phase)
    drawn, play = Side(left).trajectory, Side(left).play
    if "replay" not in context.phases or not drawn.outcomes:
        return result
    if left.failure is not None and not Side(left).raised:
        # What came before a hang or a death can still prove a divergence; the rest is not waited for twice.
        play = play if drawn.complete else play.cut(drawn.steps - (drawn.steps == len(drawn.actions)))
        runner = runner.varied(closes=False)
    plays = [play, Play(seed)] if left.last.trajectory.complete else [play]
    if left.facts.ran_foreign_code:
        left = runner.play(f"{phase} seed={seed}", our_hash_seed, plays)
        result.reference = Side(left)
        if not Side(left).raised:
            result.take(left, phase)
    right = runner.play(f"{phase} seed={seed}", their_hash_seed, plays)
    result.compare(runner, right)
    if asked.options is None:
        result.check_restore(runner, [left, right])
    return result


def add_cases(evidence: Evidence, results: Sequence[Replayed], has_rate: bool = True) -> None:
    """Their failures, and the earliest of their divergences. With `has_rate`, each is of a seed of its own."""
    for result in results:
        evidence.add(*result.failures)
        for rollout in result.rollouts:
            evidence.note_mishaps(rollout)
    if divergences := [result.divergence for result in results if result.divergence]:
        earliest = min(divergences, key=lambda case: case.finding.step or 0)
        evidence.add(earliest.with_finding(rate=(len(divergences), len(results)) if has_rate else ()))
