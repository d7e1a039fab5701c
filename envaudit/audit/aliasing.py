"""The aliasing phase. Gen holds what it was given; here a change that it saw becomes a case."""

from collections.abc import Sequence
from dataclasses import replace

from envaudit.audit.cases import Case, Dossier, difference_finding
from envaudit.audit.rollouts import AuditRunner
from envaudit.audit.rows import Verdict
from envaudit.core.causes import Cause
from envaudit.trajectory.difference import Difference
from envaudit.trajectory.play import Play
from envaudit.trajectory.record import FIELDS
from envaudit.trajectory.rollout import Change, Rollout, Side

_JUDGED = ("observation", "info")
_SHORTER_PLAYS = (1, 20)


def find_aliasing(runner: AuditRunner, dossier: Dossier, gens: Sequence[Rollout]) -> None:
    for field in FIELDS:
        showing = [gen for gen in gens if field in gen.facts.changed]
        if showing and field in _JUDGED:
            case = _case(runner.varied(closes=False), showing[0], field)
            dossier.add(replace(case, finding=replace(case.finding, rate=(len(showing), len(gens)))))
        elif showing:
            place = showing[0].facts.changed[field].gap.field
            dossier.note(f"aliased-{field}", f"{place} changed after it was returned")


def _case(runner: AuditRunner, gen: Rollout, field: str) -> Case:
    def seen(play: Play) -> Change | None:
        plays = [replace(play, watched=True), Play(play.seed, watched=True)]
        return runner.play("aliasing", gen.hash_seed, plays).facts.changed.get(field)

    play, change = Side(gen).play, gen.facts.changed[field]
    if change.changed_by is None or change.changed_by.play:
        next_episode = [step + 1 for step in Side(gen).trajectory.endings if step >= change.returned_by.step][:1]
        for shorter in map(play.cut, [*_SHORTER_PLAYS, *next_episode]):
            if found := seen(shorter):
                play, change = shorter, found
                break
    change = seen(replace(play, whole_step=change.returned_by.step)) or change
    gap = change.gap
    plays: tuple[Play, ...] = (play, Play(play.seed))
    when = "later" if change.changed_by is None else "after the next seeded reset"
    if change.changed_by is not None and change.changed_by.play == 0:
        _, step, is_reset = change.changed_by
        plays, when = (play.reaching(step + is_reset),), f"after {'the reset that follows ' * is_reset}step {step}"
    difference = Difference(change.returned_by.step, change.returned_by.is_reset, gap)
    finding = difference_finding(Verdict.ALIASED, "aliasing", play.seed, difference, ("when it is returned", when))
    return Case(replace(finding, cause=Cause.BUFFER_REUSE), plays, (gen.hash_seed,), gap, remainder=runner.remainder)
