"""The gen and replay phases: the same seeds and random actions, in processes of separately started interpreters."""

import itertools
import time
from dataclasses import replace
from functools import partial

from envaudit.audit.cases import Evidence, divergence_case
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.replaying import Replayed, add_cases, replayed
from envaudit.audit.results import Trace, trace_content, trace_path
from envaudit.audit.rows import Coverage, Replay, Verdict
from envaudit.core import protocol
from envaudit.core.text import counted
from envaudit.core.threads import aside, together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import EXACT
from envaudit.trajectory.numbers import constant_fields
from envaudit.trajectory.play import Play
from envaudit.trajectory.steadiness import WHOLE, Remainder, is_info, survey

SPOT_STEPS = 100


class GenAndReplay(Check):
    def run(self, context: Context) -> None:
        evidence = context.evidence
        self._results = results = _play_seeds(context)
        context.drawn = [result.drawn for result in results]
        context.references = [result.reference for result in results]
        context.remainder = _what_replays(context.runner, evidence, results)
        evidence.is_masked = any(rollout.facts.masked for rollout in context.drawn)
        if "replay" in context.phases and context.is_first_round:
            evidence.row_fields["replay"] = _summary(context.runner, results)

    def finish(self, context: Context) -> None:
        """A reset that does not restore is a leak of its own only where nothing else explains it."""
        if "replay" in context.phases and context.is_first_round:
            trace = Trace(
                context.probed.declared, [side.trajectory for side in (*context.references, *context.explored)]
            )
            context.evidence.files[trace_path(context.runner.subject.slug)] = trace_content(trace)
        for result in self._results:
            if result.unrestored is not None and not context.evidence.has(Verdict.DIVERGED, Verdict.LEAKY):
                context.evidence.add(settle(context, "replay", result.unrestored, result.reference))

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        if not coverage.seeds:
            return []
        played = f"{counted(coverage.steps, 'step')} of {counted(len(coverage.seeds), 'seed')}"
        if coverage.accepted_actions is not None:
            played += f", {counted(coverage.accepted_actions, 'action')} accepted"
        return [f"{played}, {counted(coverage.episodes_ended, 'episode')} ended"]


def _play_seeds(context: Context) -> list[Replayed]:
    evidence = context.evidence
    first, *others = protocol.SEEDS
    results = [_play_seed(context, first)]
    next_second = time.monotonic() + 1
    spots = protocol.SPOT_HASH_SEEDS[:-1] if "replay" in context.phases and results[0].is_steady else ()
    if not any(case.finding.kind is Verdict.TIMEOUT for case in results[0].failures):  # or each would wait as long
        spotted = aside(partial(results[0].again, context.runner, spots, SPOT_STEPS))
        results += together([partial(_play_seed, context, seed) for seed in others])
        spotted.result()
    if "replay" in context.phases and not (results[0].divergence or results[0].failures):
        # Native code is out of the shifted clock's reach, so a seed that it takes from whole seconds needs a real one.
        time.sleep(max(0.0, next_second - time.monotonic()))
        results[0].again(context.runner, protocol.SPOT_HASH_SEEDS[-1:], SPOT_STEPS)
    add_cases(evidence, results)
    trajectories = [result.reference.trajectory for result in results]
    evidence.cover(
        seeds=tuple(trajectory.seed for trajectory in trajectories),
        steps=sum(trajectory.steps for trajectory in trajectories),
        episodes_ended=sum(len(trajectory.endings) for trajectory in trajectories),
        constant_fields=tuple(constant_fields(trajectories)),
    )
    if accepted := [result.drawn.facts.accepted[0] for result in results if result.drawn.facts.accepted]:
        evidence.cover(accepted_actions=sum(accepted))
    return results


def _what_replays(runner: PlayRunner[Settings], evidence: Evidence, results: list[Replayed]) -> Remainder | None:
    """Leaves out what diverged. A divergence in the info may hide one with another cause, which is then a case too."""
    pairs = [pair for result in results for pair in result.differing]
    surveyed = survey(pairs, replace(runner, remainder=WHOLE).leniency, runner.remainder)
    for earlier, unsteady in itertools.pairwise(surveyed.found):
        if not is_info(earlier.difference.gap.field):
            break
        behind = replace(runner, remainder=unsteady.behind)
        case = divergence_case(behind, "replay", unsteady.difference, *unsteady.pair)
        seeds = {left.trajectory.seed for left, right in pairs if behind.part(left, right)}
        evidence.add(case.with_finding(rate=(len(seeds), len(results))))
    return surveyed.remainder


def _summary(runner: PlayRunner[Settings], results: list[Replayed]) -> Replay:
    kinds = {case.finding.kind for result in results for case in result.failures}
    diverged = [result.divergence.finding for result in results if result.divergence]
    restored = [result.restored for result in results]
    is_exact = not diverged and runner.leniency == EXACT
    whole = [result.reference.trajectory for result in results if is_exact and not result.failures]
    status, reset_restore = "identical", "restored"
    if diverged:
        status = "diverged"
    elif kinds:
        status = "error" if Verdict.CRASHED in kinds else "timeout"
    if False in restored:
        reset_restore = "differs"
    elif None in restored:
        reset_restore = ""
    first_step = min((finding.step or 0 for finding in diverged), default=None)
    digests = {str(trajectory.seed): trajectory.digest for trajectory in whole}
    return Replay(status, reset_restore, first_step, tuple(finding.seed or 0 for finding in diverged), digests)


def _play_seed(context: Context, seed: int) -> Replayed:
    return replayed(context, "replay", Play(seed, context.runner.replay_steps), protocol.HASH_SEED_PAIRS[seed])
