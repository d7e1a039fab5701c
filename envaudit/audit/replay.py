"""The gen and replay phases: the same seed and actions, in processes of separately started interpreters.

The process that draws the actions is also the first side of the comparison, so a seed costs two rollouts.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from envaudit.audit.rollouts import Roller, difference_finding, notes_of, placed_failure
from envaudit.audit.session import together
from envaudit.core import protocol
from envaudit.core.results import Finding, Note, Replay, Row, Verdict
from envaudit.trajectory.difference import first_difference
from envaudit.trajectory.play import Play
from envaudit.trajectory.rollout import Rollout, parting

SPOT_SECONDS = 0.01
SPOT_STEPS = range(5, 101)
"""A spot replay takes as many steps as fit in SPOT_SECONDS, within this range."""


@dataclass
class _SeedResult:
    seed: int
    digest: str | None = None
    divergence: Finding | None = None
    restored: bool | None = None
    leak: Finding | None = None
    failures: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def take(self, rollout: Rollout, phase: str) -> None:
        self.notes += notes_of(rollout)
        if finding := placed_failure(rollout, phase):
            self.failures.append(finding)


def replay(roller: Roller, row: Row, compare: bool) -> Row:
    first, *others = protocol.SEEDS
    results = [_play_seed(roller, first, compare)]
    if not any(finding.kind is Verdict.TIMEOUT for finding in results[0].failures):  # or each would wait as long
        results += together([partial(_play_seed, roller, seed, compare) for seed in others])
    failures = [finding for result in results for finding in result.failures]
    row = row.with_findings(*failures).with_notes(*(note for result in results for note in result.notes))
    if not compare:
        return row
    divergences = [result.divergence for result in results if result.divergence]
    leaks = [] if divergences else [result.leak for result in results if result.leak]
    for findings in filter(None, (divergences, leaks)):
        earliest = min(findings, key=lambda finding: finding.step or 0)
        row = row.with_findings(replace(earliest, rate=(len(findings), len(results))))
    restored = [result.restored for result in results]
    summary = Replay(
        status="diverged" if divergences else _status(failures),
        reset_restore="differs" if False in restored else "" if None in restored else "restored",
        first_diverging_step=min((finding.step or 0 for finding in divergences), default=None),
        diverged_seeds=tuple(result.seed for result in results if result.divergence),
        digests={str(result.seed): result.digest for result in results if result.digest and not divergences},
    )
    return replace(row, replay=summary)


def _status(failures: list[Finding]) -> str:
    kinds = {finding.kind for finding in failures}
    return "error" if Verdict.CRASHED in kinds else "timeout" if kinds else "identical"


def _play_seed(roller: Roller, seed: int, compare: bool) -> _SeedResult:
    result = _SeedResult(seed)
    our_hash_seed, their_hash_seed = protocol.HASH_SEED_PAIRS[seed]
    left = roller.roll(f"gen seed={seed}", our_hash_seed, [Play(seed, protocol.REPLAY_STEPS), Play(seed)])
    result.take(left, "gen")
    drawn = left.trajectory(0)
    if not compare or not drawn.outcomes:
        return result
    play = Play.of(drawn)
    if left.failure is not None and not left.raised_in(0):
        # What came before a hang or a death can still prove a divergence; the rest is not waited for twice.
        play = play if drawn.complete else play.cut(drawn.steps - (drawn.steps == len(drawn.actions)))
        roller = replace(roller, subject=replace(roller.subject, closes=False))
    plays = [play, Play(seed)] if left.trajectory(1).complete else [play]
    if left.facts.get("ran_foreign_code"):
        left = roller.roll(f"replay seed={seed}", our_hash_seed, plays)
        if not left.raised_in(0):
            result.take(left, "replay")
    right = roller.roll(f"replay seed={seed}", their_hash_seed, plays)
    _compare(roller, result, left, right)
    _check_restore(roller, result, [left, right])
    if seed == protocol.SEEDS[0] and not (result.divergence or result.failures):
        step_seconds = right.facts["play_seconds"] / max(1, play.steps)
        steps = int(min(max(SPOT_SECONDS / max(step_seconds, 1e-9), SPOT_STEPS[0]), SPOT_STEPS[-1]))
        spots = [
            partial(roller.roll, f"replay seed={seed} start", h, [play.cut(steps)]) for h in protocol.SPOT_HASH_SEEDS
        ]
        for spot in together(spots):
            _compare(roller, result, left, spot)
    if not result.failures:
        result.digest = left.trajectory(0).digest
    return result


def _compare(roller: Roller, result: _SeedResult, left: Rollout, right: Rollout) -> None:
    difference = parting((left, 0), (right, 0))
    # Once two games have parted, the actions drawn for one need not fit the other.
    if difference is None or not right.raised_in(0):
        result.take(right, "replay")
    if difference is None and left.raised_in(0):
        result.take(left, "replay")
    if difference is not None and result.divergence is None:
        difference = roller.with_values(difference, (left, 0), (right, 0))
        sides = ("in one fresh process", "in another")
        result.divergence = difference_finding(Verdict.DIVERGED, "replay", result.seed, difference, sides)


def _check_restore(roller: Roller, result: _SeedResult, rollouts: list[Rollout]) -> None:
    for rollout in rollouts:
        if len(rollout.trajectories) < 2 or not rollout.trajectory(1).outcomes:
            continue
        difference = first_difference(rollout.trajectory(0), rollout.trajectory(1))
        result.restored = difference is None or not difference.gap.field.startswith("observation")
        if difference is not None and not result.restored:
            if result.divergence is None:
                difference = roller.with_values(difference, (rollout, 0), (rollout, 1))
            sides = ("on a new instance", f"on one that played {rollout.plays[0].steps:,} steps")
            result.leak = difference_finding(Verdict.LEAKY, "replay", result.seed, difference, sides)
            return
