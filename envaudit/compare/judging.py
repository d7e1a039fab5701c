"""From the drifts of some plays, and what the two sides declare, to a verdict on behaviour.

A gap that jumps is a change. Rounding does not jump: it starts within the floats' precision, and grows by degrees.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from envaudit.compare.drift import Drift, SizedGap
from envaudit.compare.results import Behaviour, Change, Spot
from envaudit.trajectory.difference import Leniency
from envaudit.trajectory.numbers import Scale, constant_fields, unmoved_fields
from envaudit.trajectory.record import Trajectory

CURVE_POINTS = 60
_MOST_LISTED = 8
LEAST_JUMP = 1e-7
"""As a share of the value. An iterative solver that stops one round sooner moves its result by about this much."""
JUMP = 1e3
"""A gap so many times wider than any before it has jumped. Rounding does this now and then, when it moves a contact
or a comparison to another step, but not in most plays."""
LEAP = 1e6
"""Rounding does this only where it breaks a tie, which controls then do too."""
_LEAST_ALIKE = 3


@dataclass(frozen=True)
class Jump:
    drift: Drift
    sized: SizedGap
    is_certain: bool


def judge(drifts: Sequence[Drift], old: Mapping[str, str], new: Mapping[str, str], leniency: Leniency) -> Behaviour:
    """`old` and `new` are what the sides declare. `rounding` is not final where a gap has grown."""
    retyped = {field: types for drift in drifts for field, types in drift.retyped.items()}
    notes = [f"{field} has equal values of another type: {types}" for field, types in retyped.items()]
    real, harmless = declared_changes(old, new, leniency)
    behaviour = replace(
        _of_drifts(drifts),
        seeds=tuple(dict.fromkeys(drift.seed for drift in drifts)),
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
    values = (spot.old, spot.new)
    return replace(behaviour, detail=detail, seed=spot.seed, step=spot.step, field=spot.field, values=values)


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


def real_change(drifts: Sequence[Drift]) -> Jump | None:
    """The earliest gap that rounding does not explain."""
    differing = [drift for drift in drifts if drift.calls]
    jumps = [jump for drift in differing if (jump := _first_jump(drift))]
    if len(jumps) < max(2, len(differing) / 2):
        jumps = [jump for jump in jumps if jump.is_certain]
    return min(jumps or _alike(differing), key=lambda jump: jump.sized.step, default=None)


def _first_jump(drift: Drift) -> Jump | None:
    level, state_agrees = 0.0, True
    for call in drift.calls:
        if drift.leaps.get(call[0].step):
            return None
        for sized in call:  # the observation comes first: it can explain the other fields, and they cannot explain it
            if sized.is_rounding:
                level = max(level, sized.relative) if sized.root == "observation" else level
                continue
            state_agrees &= sized.root != "observation"
            if level == 0 or sized.relative > max(LEAST_JUMP, JUMP * level):
                # While the observations agree, no rounding has grown that could explain another field.
                return Jump(drift, sized, state_agrees or sized.relative >= LEAP * level)
        level = max(level, *(sized.relative for sized in call))
    return None


def _alike(drifts: Sequence[Drift]) -> list[Jump]:
    """Rounding that has grown large hides any jump. It cannot make every play part by one amount at one step."""
    found: dict[tuple[str, int, str], list[Jump]] = defaultdict(list)
    for drift in drifts:
        seen = set()
        for sized in drift.gaps:
            if not sized.is_rounding and sized.root not in seen:
                seen.add(sized.root)
                if sized.size is not None and sized.root != "observation":
                    found[sized.gap.field, sized.step, f"{sized.size:.6g}"].append(Jump(drift, sized, True))
    for (_, step, _), jumps in found.items():
        if len(jumps) >= max(_LEAST_ALIKE, sum(drift.steps >= step for drift in drifts)):
            return jumps
    return []
