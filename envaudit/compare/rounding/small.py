"""A value far smaller than its neighbours can change wholly, and stay within their last digits.

So the level of each small element, its mean size over a play, is held against its own size and against controls.
Pins store levels, so to change them takes a new form of pin.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from envaudit.compare.results import Behaviour, Change
from envaudit.compare.rounding.growth import MARGIN
from envaudit.compare.rounding.tables import Table
from envaudit.core.threads import side_by_side
from envaudit.trajectory.numbers import Scale

Levels = dict[str, float]
"""By element."""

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
