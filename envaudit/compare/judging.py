"""From the drifts of some plays, and what the two sides declare, to a verdict on behaviour."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envaudit.compare.drift import Drift, SizedGap
from envaudit.compare.results import Behaviour, Change, Spot
from envaudit.compare.rounding.jumps import real_change
from envaudit.trajectory.difference import Leniency
from envaudit.trajectory.numbers import Scale, constant_fields, unmoved_fields
from envaudit.trajectory.record import Trajectory

CURVE_POINTS = 60
_MOST_LISTED = 8


def judge(drifts: Sequence[Drift], old: Mapping[str, str], new: Mapping[str, str], leniency: Leniency) -> Behaviour:
    """`old` and `new` are what the sides declare. `rounding` is not final where a gap has grown."""
    retyped = {field: types for drift in drifts for field, types in drift.retyped.items()}
    notes = [f"{field} has equal values of another type: {types}" for field, types in retyped.items()]
    real, harmless = declared_changes(old, new, leniency)
    behaviour = replace(
        _of_drifts(drifts),
        seeds=tuple(drift.seed for drift in drifts),
        steps=sum(drift.steps for drift in drifts),
        declared=tuple(real),
        notes=(*notes[:_MOST_LISTED], *harmless),
    )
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
    if len(real) > _MOST_LISTED:
        real[_MOST_LISTED:] = [f"and {len(real) - _MOST_LISTED} more changes of spaces"]
    return real, harmless[:_MOST_LISTED]


def with_coverage(behaviour: Behaviour, trajectories: Sequence[Trajectory], scale: Scale) -> Behaviour:
    """Says what the plays did not reach, where a change would not have shown."""
    return replace(
        behaviour,
        constant=tuple(constant_fields(trajectories)),
        unmoved=tuple(unmoved_fields(trajectories, scale.precision)),
        episodes_ended=sum(len(trajectory.endings) for trajectory in trajectories),
    )


def _of_drifts(drifts: Sequence[Drift]) -> Behaviour:
    differing = [drift for drift in drifts if drift.calls]
    if not differing:
        return Behaviour(Change.SAME)
    measured = [(drift, sized) for drift in differing for sized in drift.gaps if sized.size is not None]
    widest = max(measured, key=lambda pair: pair[1].size or 0, default=None)
    behaviour = Behaviour(Change.ROUNDING, largest=spot_of(*widest) if widest else None)
    if (jump := real_change(drifts)) is not None:
        return resting_on(behaviour, jump.drift, jump.sized)
    drift = min(differing, key=lambda drift: drift.calls[0][0].step)
    behaviour = resting_on(behaviour, drift, drift.calls[0][0])
    return replace(behaviour, verdict=Change.ROUNDING, curve=_curve(widest[0] if widest else drift))


def resting_on(behaviour: Behaviour, drift: Drift, decisive: SizedGap) -> Behaviour:
    """A change, which this gap shows."""
    wide = {sized.root: sized for sized in reversed(list(drift.gaps)) if not sized.is_rounding}
    others = tuple(spot_of(drift, sized) for root, sized in reversed(wide.items()) if root != decisive.root)
    first = spot_of(drift, drift.calls[0][0])
    behaviour = replace(behaviour, verdict=Change.CHANGED, first=first, others=others, curve=_curve(drift))
    return at(behaviour, spot_of(drift, decisive), decisive.is_reset)


def at(behaviour: Behaviour, spot: Spot, is_reset: bool) -> Behaviour:
    when = "in the reset after this step, " if is_reset and spot.step else ""
    gap = "" if spot.gap is None else f" (a gap of {spot.gap:.3g})"
    detail = f"{when}{spot.field} was {spot.old}, is {spot.new}{gap}"
    return replace(
        behaviour, detail=detail, seed=spot.seed, step=spot.step, field=spot.field, values=(spot.old, spot.new)
    )


def spot_of(drift: Drift, sized: SizedGap) -> Spot:
    return Spot(drift.seed, sized.step, sized.gap.field, sized.gap.left, sized.gap.right, sized.size)


def _curve(drift: Drift) -> tuple[tuple[int, float], ...]:
    sizes = [(sized.step, sized.size) for sized in drift.gaps if sized.size]
    width = max(1, math.ceil(sizes[-1][0] / CURVE_POINTS)) if sizes else 1
    points: dict[int, tuple[int, float]] = {}
    for step, size in sizes:
        if size > points.get(step // width, (0, 0.0))[1]:
            points[step // width] = (step, float(f"{size:.3g}"))
    return tuple(points.values())
