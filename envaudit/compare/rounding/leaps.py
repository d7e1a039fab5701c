"""Finds the jumps that rounding makes, as where the last digits decide which corner of a mesh is the deepest."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from envaudit.compare.drift import Drift, SizedGap
from envaudit.compare.judging import real_change
from envaudit.compare.rounding.controls import is_observed
from envaudit.compare.rounding.plays import ComparedPlay
from envaudit.compare.rounding.tables import Table, fitted
from envaudit.core.threads import side_by_side

_CONTROLS = 12
_NEARER = 1e3
"""A control has made OLD's step if it comes so many times nearer to it than NEW did."""


def excuse_leaps(plays: Sequence[ComparedPlay]) -> None:
    """Marks their drifts, until no jump is left or one stands."""
    while (jump := real_change([play.drift for play in plays])) and _is_untried(jump.drift, jump.sized):
        (play,) = (play for play in plays if play.drift is jump.drift)
        jump.drift.leaps[jump.sized.step] = _lands_on_old(play, jump.sized.step)


def _is_untried(drift: Drift, sized: SizedGap) -> bool:
    """Of those that rounding could have made: it came before, and the jump is one of floats in the observation."""
    is_of_floats = sized.root == "observation" and sized.precision > 0 and not sized.is_reset
    return is_of_floats and drift.calls[0][0].step < sized.step and sized.step not in drift.leaps


def _lands_on_old(play: ComparedPlay, step: int) -> bool:
    old, new = play.tables()
    short = play if play.cut is None else play.cut(step)
    controls = side_by_side([partial(short.control, nudge) for nudge in range(1, _CONTROLS + 1)])
    leap = _gap(old, new, step)
    return any(_NEARER * _gap(old, control, step) < leap for control in controls)


def _gap(old: Table, other: Table, step: int) -> float:
    """The widest in the observation. It is NaN where just one of the two has a value, so that excuses nothing."""
    gaps = [np.zeros(1)]
    for field, column in old.items():
        if is_observed(field) and step < len(column):
            ours, theirs = column[step], fitted(other, field, column)[step]
            gaps.append(np.abs(ours - theirs)[~(np.isnan(ours) & np.isnan(theirs))])
    return float(np.concatenate(gaps).max())
