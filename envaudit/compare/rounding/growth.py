"""Holds the gap between two sides against controls: plays of one side whose floats are disturbed in their last digits.

Rounding cannot part two sides sooner or further than those disturbances do.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envaudit.compare.rounding.tables import Array, Table, fitted, rows_of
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
        allowed = np.where(
            is_reached,
            np.maximum(rounding, MARGIN * spread[np.minimum(steps + _LEAD_STEPS, len(ours) - 1)]),
            gathered_rounding(ours, theirs, scale),
        )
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
