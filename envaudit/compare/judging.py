"""From the drifts of some plays, and what the two sides declare, to a verdict on behaviour."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envaudit.compare.drift import Drift, Sized
from envaudit.compare.rounding import real_change
from envaudit.store.comparison import Behaviour, Change, Spot
from envaudit.trajectory.leniency import Leniency

CURVE_POINTS = 60
_MOST_LISTED = 8


def judge(drifts: Sequence[Drift], old: Mapping[str, str], new: Mapping[str, str], leniency: Leniency) -> Behaviour:
    """`old` and `new` are what the sides declare."""
    behaviour = replace(
        _of_drifts(drifts),
        seeds=tuple(drift.seed for drift in drifts),
        steps=sum(drift.steps for drift in drifts),
        notes=tuple(
            f"{field} has equal values of another type: {types}"
            for field, types in list({k: v for drift in drifts for k, v in drift.retyped.items()}.items())[
                :_MOST_LISTED
            ]
        ),
    )
    real, harmless = declared_changes(old, new, leniency)
    behaviour = replace(behaviour, declared=tuple(real), notes=(*behaviour.notes, *harmless))
    if real and behaviour.verdict is not Change.CHANGED:
        return replace(behaviour, verdict=Change.CHANGED, detail=real[0], seed=None, step=None, field=None, values=())
    return behaviour


def declared_changes(old: Mapping[str, str], new: Mapping[str, str], leniency: Leniency) -> tuple[list[str], list[str]]:
    """The real ones, and those that only spell "no bound" in another way."""
    real: list[str] = []
    harmless: list[str] = []
    for name in {**old, **new} if old and new else ():
        before, after = old.get(name, "absent"), new.get(name, "absent")
        field = re.sub(r"\.(low|high)$", "", name.replace("observation_space", "observation", 1))
        is_renamed = name.startswith("attribute ") and not (name in old and name in new)
        if before != after and not (is_renamed or leniency.ignores(field)):
            is_harmless = before.replace("max", "inf") == after.replace("max", "inf")
            (harmless if is_harmless else real).append(f"{name} was {before}, is {after}")
    more = [f"and {len(real) - _MOST_LISTED} more changes of spaces"] * (len(real) > _MOST_LISTED)
    return [*real[:_MOST_LISTED], *more], harmless[:_MOST_LISTED]


def _of_drifts(drifts: Sequence[Drift]) -> Behaviour:
    differing = [drift for drift in drifts if drift.calls]
    if not differing:
        return Behaviour(Change.SAME)
    jump = real_change(drifts)
    sized = [(drift, each) for drift in differing for each in drift.gaps if each.size is not None]
    widest = max(sized, key=lambda pair: pair[1].size or 0, default=None)
    drift = jump.drift if jump else min(differing, key=lambda each: each.calls[0][0].step)
    first = drift.calls[0][0]
    decisive = jump.sized if jump else first
    others = {each.root: each for each in reversed(list(drift.gaps)) if not each.is_rounding}
    return at(
        Behaviour(
            Change.CHANGED if jump else Change.ROUNDING,
            first=_spot(drift, first),
            largest=widest and _spot(*widest),
            others=tuple(_spot(drift, each) for root, each in reversed(others.items()) if root != decisive.root),
            curve=_curve(drift if jump or widest is None else widest[0]),
        ),
        _spot(drift, decisive),
        decisive.is_reset,
    )


def at(behaviour: Behaviour, spot: Spot, is_reset: bool) -> Behaviour:
    when = "in the reset after this step, " if is_reset and spot.step else ""
    gap = "" if spot.gap is None else f" (a gap of {spot.gap:.3g})"
    detail = f"{when}{spot.field} was {spot.old}, is {spot.new}{gap}"
    return replace(
        behaviour, detail=detail, seed=spot.seed, step=spot.step, field=spot.field, values=(spot.old, spot.new)
    )


def _spot(drift: Drift, sized: Sized) -> Spot:
    return Spot(drift.seed, sized.step, sized.gap.field, sized.gap.left, sized.gap.right, sized.size)


def _curve(drift: Drift) -> tuple[tuple[int, float], ...]:
    sizes = [(each.step, each.size) for each in drift.gaps if each.size]
    width = max(1, -(-sizes[-1][0] // CURVE_POINTS)) if sizes else 1
    points: dict[int, tuple[int, float]] = {}
    for step, size in sizes:
        if size > points.get(step // width, (0, 0.0))[1]:
            points[step // width] = (step, float(f"{size:.3g}"))
    return tuple(points.values())
