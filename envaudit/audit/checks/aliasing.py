"""The aliasing phase. An observer holds what gen was given; here a change that it saw becomes a case."""

from dataclasses import replace

from envaudit.audit.cases import Case, difference_finding
from envaudit.audit.checks.base import Check, Context
from envaudit.audit.in_stack.aliasing import AliasingObserver, Change
from envaudit.audit.rows import Verdict
from envaudit.core.causes import Cause
from envaudit.trajectory.difference import Difference
from envaudit.trajectory.play import Play, Rollout, Side
from envaudit.trajectory.record import FIELDS

_JUDGED = ("observation", "info")
_SHORTER_PLAYS = (1, 20)


class Aliasing(Check):
    observers = (AliasingObserver(),)

    def run(self, context: Context) -> None:
        for field in FIELDS:
            showing = [(rollout, change) for rollout in context.observed if (change := _change_in(rollout, field))]
            if not showing:
                continue
            rollout, change = showing[0]
            if field in _JUDGED:
                case = _case(context, rollout, field, change)
                seeds = sum(_change_in(drawn, field) is not None for drawn in context.drawn)
                context.evidence.add(case.with_finding(rate=(seeds, len(context.drawn)) if seeds else ()))
            else:
                context.evidence.note(f"aliased-{field}", f"{change.gap.field} changed after it was returned")


def _change_in(rollout: Rollout, field: str) -> Change | None:
    return AliasingObserver.facts_of(rollout).changes.get(field)


def _case(context: Context, rollout: Rollout, field: str, change: Change) -> Case:
    runner, side = context.runner.varied(closes=False), Side(rollout)

    def change_by(play: Play) -> Change | None:
        plays = [play, Play(play.seed)]
        return _change_in(runner.play("aliasing", rollout.hash_seed, plays, observers=Aliasing.observers), field)

    play = side.play
    if change.changed_by is None or change.changed_by.play:
        next_episode = [step + 1 for step in side.trajectory.endings if step >= change.returned_by.step][:1]
        for shorter in map(play.cut, [*_SHORTER_PLAYS, *next_episode]):
            if found := change_by(shorter):
                play, change = shorter, found
                break
    change = change_by(replace(play, whole_step=change.returned_by.step)) or change
    plays: tuple[Play, ...] = (play, Play(play.seed))
    if change.changed_by is None:
        when = "later"
    elif change.changed_by.play:
        when = "after the next seeded reset"
    else:
        _, step, is_reset = change.changed_by
        plays = (play.reaching(step + is_reset),)
        when = f"after the reset that follows step {step}" if is_reset else f"after step {step}"
    difference = Difference(change.returned_by.step, change.returned_by.is_reset, change.gap)
    finding = difference_finding(Verdict.ALIASED, "aliasing", play.seed, difference, ("when it is returned", when))
    finding = replace(finding, cause=Cause.BUFFER_REUSE)
    return Case(finding, plays, (rollout.hash_seed,), change.gap, remainder=runner.remainder)
