"""The gen and replay phases: the same seed and actions, in processes of separately started interpreters.

The process that draws the actions is also the first side of the comparison, so a seed costs two rollouts.
"""

import itertools
import time
from dataclasses import dataclass, field, replace
from functools import partial

from envaudit.audit.cases import Case, Evidence, divergence_case, failure_case
from envaudit.audit.checks.base import Check, Context, checks_of
from envaudit.audit.diagnosis.leaks import settle
from envaudit.audit.results import Trace, trace_content, trace_path
from envaudit.audit.rows import Coverage, Replay, Verdict
from envaudit.core import protocol
from envaudit.core.text import counted
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.trajectory.difference import EXACT, first_difference
from envaudit.trajectory.numbers import constant_fields
from envaudit.trajectory.play import Play, Rollout, Side
from envaudit.trajectory.steadiness import WHOLE, Pair, Remainder, is_info, survey

SPOT_STEPS = 100


@dataclass
class SeedResult:
    drawn: Rollout
    reference: Side
    """The seed's trajectory on a new instance that nothing else has touched."""
    rollouts: list[Rollout] = field(default_factory=list)
    failures: list[Case] = field(default_factory=list)
    divergence: Case | None = None
    differing: list[Pair] = field(default_factory=list)
    restored: bool | None = None
    unrestored: Side | None = None
    """A second `reset(seed)` that gave another observation."""

    def take(self, rollout: Rollout, phase: str) -> None:
        self.rollouts.append(rollout)
        if (case := failure_case(rollout, phase)) is not None:
            self.failures.append(case)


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
            trace = Trace(context.declared, [side.trajectory for side in context.references])
            evidence.files[trace_path(context.runner.subject.slug)] = trace_content(trace)

    def finish(self, context: Context) -> None:
        """A reset that does not restore is a leak of its own only where nothing else explains it."""
        for result in self._results:
            if result.unrestored is not None and not context.evidence.has(Verdict.DIVERGED, Verdict.LEAKY):
                context.evidence.add(settle(context, "replay", result.unrestored, result.reference))

    @staticmethod
    def coverage_words(coverage: Coverage) -> list[str]:
        if not coverage.seeds:
            return []
        played = f"{counted(coverage.steps, 'step')} of {counted(len(coverage.seeds), 'seed')}"
        return [f"{played}, {counted(coverage.episodes_ended, 'episode')} ended"]


def _play_seeds(context: Context) -> list[SeedResult]:
    evidence = context.evidence
    first, *others = protocol.SEEDS
    results = [_play_seed(context, first)]
    next_second = time.monotonic() + 1
    if not any(case.finding.kind is Verdict.TIMEOUT for case in results[0].failures):  # or each would wait as long
        results += together([partial(_play_seed, context, seed) for seed in others])
    if "replay" in context.phases and not (results[0].divergence or results[0].failures):
        # Native code is out of the shifted clock's reach, so a seed that it takes from whole seconds needs a real one.
        time.sleep(max(0.0, next_second - time.monotonic()))
        _replay_start(context.runner, results[0], protocol.SPOT_HASH_SEEDS[-1:])
    for result in results:
        evidence.add(*result.failures)
        for rollout in result.rollouts:
            evidence.note_mishaps(rollout)
    if divergences := [result.divergence for result in results if result.divergence]:
        earliest = min(divergences, key=lambda case: case.finding.step or 0)
        evidence.add(earliest.with_finding(rate=(len(divergences), len(results))))
    trajectories = [result.reference.trajectory for result in results]
    evidence.cover(
        seeds=tuple(trajectory.seed for trajectory in trajectories),
        steps=sum(trajectory.steps for trajectory in trajectories),
        episodes_ended=sum(len(trajectory.endings) for trajectory in trajectories),
        constant_fields=tuple(constant_fields(trajectories)),
    )
    return results


def _what_replays(runner: PlayRunner[Settings], evidence: Evidence, results: list[SeedResult]) -> Remainder | None:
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


def _summary(runner: PlayRunner[Settings], results: list[SeedResult]) -> Replay:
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


def _play_seed(context: Context, seed: int) -> SeedResult:
    runner = context.runner
    our_hash_seed, their_hash_seed = protocol.HASH_SEED_PAIRS[seed]
    observers = [observer for check in checks_of(context.phases) for observer in check.observers]
    asked = [Play(seed, runner.replay_steps), Play(seed)]
    left = runner.play(f"gen seed={seed}", our_hash_seed, asked, observers=observers)
    result = SeedResult(left, Side(left))
    result.take(left, "gen")
    drawn, play = Side(left).trajectory, Side(left).play
    if "replay" not in context.phases or not drawn.outcomes:
        return result
    if left.failure is not None and not Side(left).raised:
        # What came before a hang or a death can still prove a divergence; the rest is not waited for twice.
        play = play if drawn.complete else play.cut(drawn.steps - (drawn.steps == len(drawn.actions)))
        runner = runner.varied(closes=False)
    plays = [play, Play(seed)] if left.last.trajectory.complete else [play]
    if left.facts.ran_foreign_code:
        left = runner.play(f"replay seed={seed}", our_hash_seed, plays)
        result.reference = Side(left)
        if not Side(left).raised:
            result.take(left, "replay")
    right = runner.play(f"replay seed={seed}", their_hash_seed, plays)
    _compare(runner, result, right)
    _check_restore(runner, result, [left, right])
    if seed == protocol.SEEDS[0] and not (result.divergence or result.failures):
        _replay_start(runner, result, protocol.SPOT_HASH_SEEDS[:-1])
    return result


def _replay_start(runner: PlayRunner[Settings], result: SeedResult, hash_seeds: tuple[int, ...]) -> None:
    start = result.reference.play.cut(SPOT_STEPS)
    label = f"replay seed={start.seed} start"
    for spot in together([partial(runner.play, label, hash_seed, [start]) for hash_seed in hash_seeds]):
        _compare(runner, result, spot)


def _compare(runner: PlayRunner[Settings], result: SeedResult, rollout: Rollout) -> None:
    left, right = result.reference, Side(rollout)
    difference = runner.part(left, right)
    # Once two games have parted, the actions drawn for one need not fit the other.
    if difference is None or not right.raised:
        result.take(rollout, "replay")
    if difference is None and left.raised:
        result.take(left.rollout, "replay")
    if difference is not None:
        result.differing.append((left, right))
        result.divergence = result.divergence or divergence_case(runner, "replay", difference, left, right)


def _check_restore(runner: PlayRunner[Settings], result: SeedResult, rollouts: list[Rollout]) -> None:
    for rollout in rollouts:
        if len(rollout.trajectories) < 2 or not rollout.trajectories[1].outcomes:
            continue
        difference = first_difference(rollout.trajectories[0], rollout.trajectories[1], runner.leniency)
        result.restored = difference is None or not difference.gap.field.startswith("observation")
        if not result.restored:
            result.unrestored = Side(rollout, 1)
            return
