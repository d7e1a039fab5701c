"""Tells where the seed does not reach an environment that has another way to take it."""

import shlex
from dataclasses import replace
from functools import partial

from envaudit.audit.cases import Case
from envaudit.audit.rows import Verdict
from envaudit.core import protocol
from envaudit.core.causes import GLOBAL_GENERATORS, REMEDIES, Cause
from envaudit.core.seeding import UNSEEDED, remakes
from envaudit.core.threads import together
from envaudit.runs.playing import PlayRunner
from envaudit.runs.settings import Settings
from envaudit.worker.jobs.probe import Probed

_OF_A_LOST_SEED = (Cause.UNSEEDED_GENERATOR, Cause.STATE_LEAK, Cause.CLOCK, Cause.UNKNOWN, *GLOBAL_GENERATORS)
_MARGIN_STEPS = 100
_NO_WAY = "envaudit found nothing that takes a seed. If it has a way, name that with --seed-with."


def with_other_seeding(runner: PlayRunner[Settings], case: Case, probed: Probed) -> Case:
    finding = case.finding
    is_likely = finding.cause in _OF_A_LOST_SEED and finding.kind in (Verdict.DIVERGED, Verdict.LEAKY)
    if not is_likely or finding.fix or case.gap is None or case.script:
        return case
    for seeding in probed.other_seedings:
        # A new instance cures any leak, and proves nothing of the seed.
        if not (finding.kind is Verdict.LEAKY and remakes(seeding)) and _cures(runner, case, seeding):
            cause = Cause.SEED_IGNORED if finding.cause is Cause.UNKNOWN else finding.cause
            fix = f"Have reset pass its seed on. The fault is gone with --seed-with {shlex.quote(seeding)}"
            return case.with_finding(cause=cause, fix=fix)
    if probed.description is not None and probed.description.seeding == UNSEEDED and finding.kind is Verdict.DIVERGED:
        return case.with_finding(fix=f"{_NO_WAY} {REMEDIES[finding.cause].fix}".strip())
    return case


def _cures(runner: PlayRunner[Settings], case: Case, seeding: str) -> bool:
    """The play alone then agrees with itself after its history, in several interpreters."""
    runner = runner.varied(target=replace(runner.subject.target, seed_with=seeding), closes=False, is_tampered=True)
    *history, play = case.plays
    play = play.cut((case.finding.step or 0) + _MARGIN_STEPS)
    alone = runner.play("cause seeding", case.hash_seeds[0], [play.bare]).last
    if not alone.trajectory.complete:
        return False
    hash_seeds = dict.fromkeys((*case.hash_seeds, *protocol.SPOT_HASH_SEEDS))
    others = together([partial(runner.play, "cause seeding", seed, [*history, play]) for seed in hash_seeds])
    return all(other.last.trajectory.complete and runner.part(alone, other.last) is None for other in others)
