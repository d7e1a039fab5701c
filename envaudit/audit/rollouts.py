"""An audit's rollouts."""

from collections.abc import Callable
from dataclasses import dataclass

from envaudit.audit.cases import Case, difference_finding
from envaudit.audit.options import Options
from envaudit.audit.rows import Finding, Verdict
from envaudit.runs.playing import PlayRunner
from envaudit.trajectory.difference import Difference
from envaudit.trajectory.rollout import Side


@dataclass(frozen=True)
class AuditRunner(PlayRunner[Options]):
    announce: Callable[[Finding], None] = lambda finding: None
    """Hears of a finding that is proven, before its diagnosis starts."""

    def divergence(self, phase: str, difference: Difference, left: Side, right: Side) -> Case:
        """The case of two processes that made the same calls."""
        difference = self.with_values(difference, left, right)
        *history, play = left.scene
        sides = ("in one fresh process", "in another")
        finding = difference_finding(Verdict.DIVERGED, phase, play.seed, difference, sides)
        play = play.reaching(max(play.steps, difference.steps_needed))
        hash_seeds = (left.rollout.hash_seed, right.rollout.hash_seed)
        return Case(finding, (*history, play), hash_seeds, difference.gap, remainder=self.remainder)
