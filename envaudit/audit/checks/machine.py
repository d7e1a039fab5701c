"""The machine phase: a play goes the same way with other listings, other CPUs and the files that plays leave."""

from dataclasses import dataclass
from functools import partial

from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.causes import case_of_files
from envaudit.audit.diagnosis.effects import effect_of
from envaudit.audit.rows import Coverage, Verdict
from envaudit.core.causes import Cause
from envaudit.core.text import counted
from envaudit.trajectory.play import Play, Side

STEPS = 300
_WAYS = {
    Cause.FILE_ORDER: "where folders list their files in the opposite order",
    Cause.CPU_COUNT: "where the machine has another number of CPUs",
}


@dataclass(frozen=True)
class Posed:
    steps: int
    files: int
    """That its plays have written, and that were tried."""


class OtherMachine(Check):
    def run(self, context: Context) -> None:
        evidence, first = context.evidence, context.references[0]
        steps = 0
        for known, play in [(first, first.play.cut(STEPS)), *((side, side.play) for side in context.explored[:1])]:
            posed = _play(context, tuple(_WAYS), play)
            steps += posed.trajectory.steps
            if context.runner.part(known, posed) is not None:
                _find_ways(context, known, posed)
                break
            if posed.rollout.failure is not None:
                evidence.skip("machine", f"it fails when the machine poses as another: {posed.rollout.failure.message}")
                return
        files = context.runner.session.files_left(context.runner.subject)
        for known in [first, *context.explored[:1]] if files else ():
            if not any(case.finding.cause is Cause.FILES for case in evidence.cases):
                evidence.add(case_of_files(context.runner, known))
        evidence.cover_own("machine", Posed(steps, len(files)))

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        posed = coverage.of("machine", Posed)
        if posed is None:
            return []
        files = f", with and without the {counted(posed.files, 'file')} that it writes" if posed.files else ""
        return [f"{counted(posed.steps, 'step')} as on another machine{files}"]


def _play(context: Context, ways: tuple[Cause, ...], play: Play) -> Side:
    runner = context.runner.varied(closes=False, machine=ways)
    return runner.play("machine", context.references[0].rollout.hash_seed, [play]).last


def _find_ways(context: Context, known: Side, posed: Side) -> None:
    known_cases = len(context.evidence.cases)
    for way, words in _WAYS.items():
        vary = partial(_play, context, (way,))
        if (effect := effect_of(context, "machine", known, vary(posed.play), vary)) is not None:
            context.evidence.add(effect.case(context, Verdict.DIVERGED, "machine", way, ("on this machine", words)))
    if len(context.evidence.cases) == known_cases:  # it takes both, or it was chance
        vary = partial(_play, context, tuple(_WAYS))
        if (effect := effect_of(context, "machine", known, posed, vary)) is not None:
            sides = ("on this machine", " and ".join(_WAYS.values()))
            context.evidence.add(effect.case(context, Verdict.DIVERGED, "machine", Cause.FILE_ORDER, sides))
