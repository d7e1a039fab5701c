"""The options phase: plays that begin with `reset(options=...)` replay, and leave later resets alone."""

from dataclasses import dataclass
from functools import partial

from envaudit.audit.cases import failure_case
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.replaying import add_cases, replayed
from envaudit.audit.reset_options import STEPS, plays_with_options
from envaudit.audit.rows import Coverage, Verdict
from envaudit.core import protocol
from envaudit.core.text import counted
from envaudit.core.threads import together
from envaudit.trajectory.play import Side


@dataclass(frozen=True)
class Played:
    options: int
    steps: int


class ResetOptions(Check):
    def run(self, context: Context) -> None:
        self._references: list[Side] = []
        evidence, given = context.evidence, context.runner.session.options.reset_options
        if not given:
            evidence.find_needless("options", "no --reset-options were given")
            return
        if reason := context.lack_of_references:
            evidence.skip("options", reason)
            return
        plays = plays_with_options(context.runner, context.description.api, protocol.SEEDS)
        calls = [partial(replayed, context, "options", play, protocol.HASH_SEED_PAIRS[play.seed]) for play in plays]
        results = together(calls)
        add_cases(evidence, results, has_rate=len(given) == 1)
        context.further += [result.drawn for result in results]
        self._references = [result.reference for result in results[:: len(protocol.SEEDS)] if result.is_steady]
        evidence.cover_own("options", Played(len(given), sum(result.reference.trajectory.steps for result in results)))

    def finish(self, context: Context) -> None:
        """After reuse, as a leak that needs no options is that phase's."""
        runner, evidence = context.runner.varied(closes=False), context.evidence
        for ours in self._references if not context.lack_of_references else ():
            known, hash_seed = context.references[0], protocol.CHECK_HASH_SEED
            plain = known.play.cut(STEPS)
            rollout = runner.play("options later", hash_seed, [ours.play, plain, ours.play])
            suspects = [pair for pair in zip(rollout.sides[1:], (known, ours), strict=False) if runner.part(*pair)]
            if not suspects:
                evidence.add(failure_case(rollout, "options"))
            elif (
                not evidence.has(Verdict.LEAKY)
                or runner.part(runner.play("options none", hash_seed, [plain, plain]).last, known) is None
            ):
                evidence.add(settle(context, "options", *suspects[0]))

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        played = coverage.of("options", Played)
        return (
            [f"{counted(played.steps, 'step')} with {counted(played.options, 'set')} of reset options"]
            if played
            else []
        )
