"""The gen and replay phases: the same seed and actions, in processes of separately started interpreters.

The process that draws the actions is also the first side of the comparison, so a seed costs two rollouts.
"""

import itertools
import time
from dataclasses import dataclass, field, replace
from functools import partial

from envaudit.audit.cases import Case, Dossier, failure_case
from envaudit.audit.rollouts import AuditRunner
from envaudit.audit.rows import Replay, Verdict
from envaudit.core import protocol
from envaudit.core.threads import together
from envaudit.trajectory.difference import first_difference
from envaudit.trajectory.leniency import EXACT
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Rollout, Side
from envaudit.trajectory.steadiness import WHOLE, Pair, Remainder, is_info, survey
from envaudit.trajectory.variety import constant_fields

SPOT_STEPS = 100


@dataclass
class SeedResult:
    gen: Rollout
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
        self.failures += filter(None, [failure_case(rollout, phase)])


def play_seeds(runner: AuditRunner, dossier: Dossier) -> list[SeedResult]:
    first, *others = protocol.SEEDS
    results = [_play_seed(runner, first)]
    next_second = time.monotonic() + 1
    if not any(case.finding.kind is Verdict.TIMEOUT for case in results[0].failures):  # or each would wait as long
        results += together([partial(_play_seed, runner, seed) for seed in others])
    if "replay" in runner.session.options.planned_phases and not (results[0].divergence or results[0].failures):
        # Native code is out of the shifted clock's reach, so a seed that it takes from whole seconds needs a real one.
        time.sleep(max(0.0, next_second - time.monotonic()))
        _replay_start(runner, results[0], protocol.SPOT_HASH_SEEDS[-1:])
    for result in results:
        dossier.add(*result.failures)
        for rollout in result.rollouts:
            dossier.hear(rollout)
    if divergences := [result.divergence for result in results if result.divergence]:
        earliest = min(divergences, key=lambda case: case.finding.step or 0)
        dossier.add(replace(earliest, finding=replace(earliest.finding, rate=(len(divergences), len(results)))))
    trajectories = [result.reference.trajectory for result in results]
    dossier.cover(
        seeds=tuple(trajectory.seed for trajectory in trajectories),
        steps=sum(trajectory.steps for trajectory in trajectories),
        episodes_ended=sum(len(trajectory.endings) for trajectory in trajectories),
        constant_fields=tuple(constant_fields(trajectories)),
    )
    return results


def what_replays(runner: AuditRunner, dossier: Dossier, results: list[SeedResult]) -> Remainder | None:
    """Leaves out what diverged. A divergence in the info may hide one with another cause, which is then a case too."""
    pairs = [pair for result in results for pair in result.differing]
    surveyed = survey(pairs, replace(runner, remainder=WHOLE).leniency, runner.remainder)
    for earlier, unsteady in itertools.pairwise(surveyed.found):
        if not is_info(earlier.difference.gap.field):
            break
        behind = replace(runner, remainder=unsteady.behind)
        case = behind.divergence("replay", unsteady.difference, *unsteady.pair)
        seeds = {left.trajectory.seed for left, right in pairs if behind.part(left, right)}
        dossier.add(replace(case, finding=replace(case.finding, rate=(len(seeds), len(results)))))
    return surveyed.remainder


def summarise_replay(runner: AuditRunner, results: list[SeedResult]) -> Replay:
    kinds = {case.finding.kind for result in results for case in result.failures}
    diverged = [result.divergence.finding for result in results if result.divergence]
    restored = [result.restored for result in results]
    is_exact = not diverged and runner.leniency == EXACT
    whole = [result.reference.trajectory for result in results if is_exact and not result.failures]
    return Replay(
        status="diverged" if diverged else "error" if Verdict.CRASHED in kinds else "timeout" if kinds else "identical",
        reset_restore="differs" if False in restored else "" if None in restored else "restored",
        first_diverging_step=min((finding.step or 0 for finding in diverged), default=None),
        diverged_seeds=tuple(finding.seed or 0 for finding in diverged),
        digests={str(trajectory.seed): trajectory.digest for trajectory in whole},
    )


def _play_seed(runner: AuditRunner, seed: int) -> SeedResult:
    phases = runner.session.options.planned_phases
    our_hash_seed, their_hash_seed = protocol.HASH_SEED_PAIRS[seed]
    watched = "aliasing" in phases
    asked = [
        Play(seed, runner.replay_steps, watched=watched, inspected="notes" in phases),
        Play(seed, watched=watched),
    ]
    left = runner.play(f"gen seed={seed}", our_hash_seed, asked)
    result = SeedResult(left, Side(left))
    result.take(left, "gen")
    drawn, play = Side(left).trajectory, Side(left).play
    if "replay" not in phases or not drawn.outcomes:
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


def _replay_start(runner: AuditRunner, result: SeedResult, hash_seeds: tuple[int, ...]) -> None:
    start = result.reference.play.cut(SPOT_STEPS)
    label = f"replay seed={start.seed} start"
    for spot in together([partial(runner.play, label, hash_seed, [start]) for hash_seed in hash_seeds]):
        _compare(runner, result, spot)


def _compare(runner: AuditRunner, result: SeedResult, rollout: Rollout) -> None:
    left, right = result.reference, Side(rollout)
    difference = runner.part(left, right)
    # Once two games have parted, the actions drawn for one need not fit the other.
    if difference is None or not right.raised:
        result.take(rollout, "replay")
    if difference is None and left.raised:
        result.take(left.rollout, "replay")
    if difference is not None:
        result.differing.append((left, right))
        result.divergence = result.divergence or runner.divergence("replay", difference, left, right)


def _check_restore(runner: AuditRunner, result: SeedResult, rollouts: list[Rollout]) -> None:
    for rollout in rollouts:
        if len(rollout.trajectories) < 2 or not rollout.trajectories[1].outcomes:
            continue
        difference = first_difference(rollout.trajectories[0], rollout.trajectories[1], runner.leniency)
        result.restored = difference is None or not difference.gap.field.startswith("observation")
        if not result.restored:
            result.unrestored = Side(rollout, 1)
            return
