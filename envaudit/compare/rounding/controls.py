"""Holds the gap between two sides against controls: plays of one side whose floats are disturbed in their last digits.

Rounding cannot part two sides sooner or further than those disturbances do. A value far smaller than its neighbours can
change wholly and stay within their last digits, so the level of each small element is held against the controls too.
"""

import statistics
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from envaudit.compare.results import Behaviour, Change
from envaudit.compare.rounding.tables import Array, Table, fitted, rows_of
from envaudit.core.threads import side_by_side
from envaudit.trajectory.difference import keys_of
from envaudit.trajectory.numbers import Scale

MARGIN = 4
"""A gap so many times the widest of the controls is beyond them."""
FULL_GROWTH = 1e-2
"""Once the controls have parted by this share of a value, chaos has grown, and any gap may be rounding."""
_LEAD_STEPS = 2
"""A disturbance comes after a step, and rounding within it."""
_STEPS_A_PRECISION = 16
"""A sum that rounds one way gathers the precision in so many steps."""


@dataclass(frozen=True)
class Excess:
    """The first place where a gap is beyond the controls."""

    step: int
    field: str
    is_reached: bool
    """The controls moved this element. If they did not, they say nothing about it."""


def excess(old: Table, new: Table, controls: Sequence[Table], scale: Scale) -> Excess | None:
    rows = int(statistics.median(grown_at(new, control, scale) for control in controls))
    rows = min(rows, max(map(rows_of, controls)) or rows)
    found = []
    for field, ours in new.items():
        theirs = fitted(old, field, ours)
        spread = np.fmax.reduce([abs(fitted(control, field, ours) - ours) for control in controls])
        spread = np.maximum.accumulate(np.nan_to_num(spread))
        steps = np.arange(len(ours))
        is_reached = spread[-1] > 0
        rounding = scale.precision * _sizes(ours, theirs, scale)
        ahead = spread[np.minimum(steps + _LEAD_STEPS, len(ours) - 1)]
        allowed = np.where(is_reached, np.maximum(rounding, MARGIN * ahead), gathered_rounding(ours, theirs, scale))
        is_beyond = (abs(ours - theirs) > allowed)[:rows]
        for reached in (True, False):
            if (beyond := np.flatnonzero((is_beyond & (is_reached == reached)).any(axis=1))).size:
                found.append(Excess(int(beyond[0]), field, reached))
    # What the controls cannot reach may drive all the rest, unless the observation itself is beyond them.
    in_observation = [place for place in found if is_observed(place.field)]
    return min(in_observation or found, key=lambda place: (not place.is_reached, place.step), default=None)


def grown_at(table: Table, control: Table, scale: Scale) -> int:
    """The first step at which the control's observation has parted fully; past the last if it never does."""
    steps = [rows_of(table)]
    for field, ours in table.items():
        if is_observed(field):
            theirs = fitted(control, field, ours)
            is_wide = abs(ours - theirs) > FULL_GROWTH * _sizes(ours, theirs, scale)
            steps += np.flatnonzero(is_wide.any(axis=1))[:1].tolist()
    return min(steps)


def gathered_rounding(ours: Array, theirs: Array, scale: Scale) -> Array:
    """The widest gap, by step and element, that a sum gathers if it always rounds one way."""
    steps = np.arange(len(ours))[:, None]
    return np.asarray(scale.precision * _sizes(ours, theirs, scale) * (1 + steps / _STEPS_A_PRECISION))


def is_observed(field: str) -> bool:
    return keys_of(field)[0] == "observation"


def _sizes(ours: Array, theirs: Array, scale: Scale) -> Array:
    return np.asarray(np.fmax(np.fmax(abs(ours), abs(theirs)), scale.floor))


Levels = dict[str, float]
"""By element, its mean size over a play. Pins store levels, so to change them takes a new form of pin."""

MOST_PLAYS = 3
_SMALL, _NOISE = 1e-2, 1e-12
"""The levels that are looked at, as shares of the floor."""
_LEAST_SHIFT = 1e-4
"""As a share of the level."""
_MOST_ELEMENTS = 64
_NUDGES = (1, 2, 3, 4)


def levels_of(table: Table) -> Levels:
    levels: Levels = {}
    with warnings.catch_warnings(action="ignore"):  # of an element that never has a value
        for field, column in table.items():
            means = np.nanmean(abs(column), axis=0).tolist()
            names = [field] if len(means) == 1 else [f"{field}[{index}]" for index in range(len(means))]
            levels.update(zip(names, means, strict=True))
    return levels


def small_levels(table: Table, scale: Scale) -> Levels:
    """Those of the smallest elements."""
    small = [item for item in levels_of(table).items() if _NOISE < item[1] / scale.floor < _SMALL]
    return dict(sorted(small, key=lambda item: item[1])[:_MOST_ELEMENTS])


def small_change(
    behaviour: Behaviour, olds: Sequence[Levels], news: Sequence[Table], controls: Sequence[Callable[[int], Table]]
) -> Behaviour | None:
    """A level that moves one way in every play, and further than the controls move it. `olds` are small levels."""
    levels = list(map(levels_of, news))
    shifts = {}
    for name in olds[0] if len(olds) > 1 else ():
        before, after = (np.array([side.get(name, np.nan) for side in sides]) for sides in (olds, levels))
        if abs(np.sign(after - before).sum()) == len(olds) and (abs(after - before) > _LEAST_SHIFT * before).all():
            shifts[name] = abs(after - before)
    for number, control in enumerate(controls):
        if not shifts:
            return None
        disturbed = list(map(levels_of, side_by_side([partial(control, nudge) for nudge in _NUDGES])))
        for name in list(shifts):
            spread = max(abs(other.get(name, np.inf) - levels[number][name]) for other in disturbed)
            if not 0 < MARGIN * spread < shifts[name][number]:
                del shifts[name]
    for name in shifts:
        old, new = f"{olds[0][name]:.6g}", f"{levels[0][name]:.6g}"
        detail = f"{name} is small, and its mean size was {old}, is {new}; it moves that way in {len(olds)} plays"
        return replace(behaviour, verdict=Change.CHANGED, detail=detail, field=name, values=(), others=())
    return None
