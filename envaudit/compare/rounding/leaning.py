"""Once chaos has grown, two sides that differ by rounding are two samples of one environment. A change makes them lean.

A play is reduced to a profile: each element's level and motion in each stretch of steps, its last value and its total.
Pins store profiles, so to change one takes a new form of pin.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from envaudit.compare.rounding.controls import gathered_rounding
from envaudit.compare.rounding.tables import Array, Table, fitted
from envaudit.stats import signed_rank_chance, signed_rank_scores
from envaudit.trajectory.numbers import Scale

STRETCHES = 8
FIGURES = 2 * STRETCHES + 2
FALSE_ALARMS = 1e-3
"""The most that chance may lean so far: in the reward, and again in all other fields together."""
_LEAST_STRAYS, _LEAST_WIDE_STEPS, _ONE_WAY = 3, 40, 0.9

Profile = Table
"""By field: a row for each figure, and a column for each element."""


@dataclass(frozen=True)
class Lean:
    field: str
    figure: int
    element: int
    gaps: Array
    """NEW less OLD, for each play."""

    def first_step(self, span: int) -> int:
        return _edges(span)[self.figure % STRETCHES] if self.figure < 2 * STRETCHES else span

    def describe(self, span: int) -> str:
        step, is_higher = self.first_step(span), self.gaps.sum() > 0
        if self.figure < 2 * STRETCHES:
            what = f"{'mean' if self.figure < STRETCHES else 'motion'} from step {step} on"
        else:
            what = "last value" if self.figure == 2 * STRETCHES else "total"
        count = int((self.gaps > 0).sum() if is_higher else (self.gaps < 0).sum())
        way = "higher" if is_higher else "lower"
        return f"the {what} of {self.field} is {way} on NEW in {count} of {len(self.gaps)} plays"


def profile_of(table: Table, span: int) -> Profile:
    """The stretches divide `span` steps. The last takes what is left."""
    starts = _edges(span)
    stretches = list(map(slice, starts, [*starts[1:], None]))
    profile = {}
    with warnings.catch_warnings(action="ignore"):  # the mean of a stretch that the play did not reach is NaN
        for field, column in table.items():
            motion = abs(np.diff(column, axis=0, prepend=np.nan))
            means = [np.nanmean(values[stretch], axis=0) for values in (column, motion) for stretch in stretches]
            profile[field] = np.array([*means, column[-1], np.nansum(column, axis=0)])
    return profile


def _edges(span: int) -> list[int]:
    return [1 + span * number // STRETCHES for number in range(STRETCHES)]


def leans(olds: Sequence[Profile], news: Sequence[Profile], scale: Scale, span: int) -> list[Lean]:
    """Where the signs of the gaps agree beyond chance: at most one in the reward, and one in the other fields."""
    gaps = dict(_gaps(olds, news, scale, span))
    found = []
    for is_reward in (True, False):
        family = {field: of_field for field, of_field in gaps.items() if field.startswith("reward") == is_reward}
        tests = sum(int(of_field.any(axis=0).sum()) for of_field in family.values())
        scores = {field: abs(signed_rank_scores(of_field)) for field, of_field in family.items()}
        if tests:
            field = max(scores, key=lambda name: scores[name].max())
            figure, element = map(int, np.unravel_index(scores[field].argmax(), scores[field].shape))
            if signed_rank_chance(family[field][:, figure, element]) * tests < FALSE_ALARMS:
                found.append(Lean(field, figure, element, family[field][:, figure, element]))
    return found


def is_beyond(lean: Lean, news: Sequence[Profile], controls: Sequence[Profile], scale: Scale, span: int) -> bool:
    """Whether it leans twice as far as controls whose rounding all goes one way."""
    gaps = dict(_gaps(controls, news, scale, span))[lean.field][:, lean.figure, lean.element]
    return bool(abs(lean.gaps.mean()) > 2 * abs(gaps.mean()))


def stray(
    olds: Sequence[Profile], news: Sequence[Profile], controls: Sequence[Sequence[Profile]], scale: Scale, span: int
) -> Lean | None:
    """For plays too few to lean: where OLD is twice as far from NEW as any control is, one way, in most of them."""
    needed = max(_LEAST_STRAYS, math.ceil(0.75 * len(olds)))
    spreads = [dict(_gaps(others, news, scale, span)) for others in zip(*controls, strict=True)]
    for field, gaps in _gaps(olds, news, scale, span):
        is_far = abs(gaps) > 2 * np.max([abs(spread[field]) for spread in spreads], axis=0)
        for figure, element in np.argwhere(abs((np.sign(gaps) * is_far).sum(axis=0)) >= needed):
            return Lean(field, int(figure), int(element), gaps[:, figure, element])
    return None


def leaning_step(old: Table, new: Table, scale: Scale) -> tuple[str, int] | None:
    """For a play in which NEW took over OLD's state after each step, so that each gap is that of one step: the field
    and the first step of gaps that are beyond rounding, and go one way or always toward zero or from it."""
    for field, ours in new.items():
        theirs = fitted(old, field, ours)
        is_wide = abs(ours - theirs) > gathered_rounding(ours, theirs, scale)
        counts = is_wide.sum(axis=0)
        for signs in (np.sign(ours - theirs), np.sign(abs(ours) - abs(theirs))):
            net = abs(np.where(is_wide, signs, 0).sum(axis=0))
            for element in np.flatnonzero((counts >= _LEAST_WIDE_STEPS) & (net >= _ONE_WAY * counts)):
                return field, int(is_wide[:, element].argmax())
    return None


def _gaps(olds: Sequence[Profile], news: Sequence[Profile], scale: Scale, span: int) -> Iterator[tuple[str, Array]]:
    """By field, with the axes play, figure and element. What rounding gathers without any growth is no gap."""
    for field, like in {field: figures for new in news for field, figures in new.items()}.items():
        ours, theirs = (np.array([fitted(profile, field, like) for profile in side]) for side in (news, olds))
        least = scale.precision * span / 16 * np.fmax(np.fmax(abs(ours), abs(theirs)), scale.floor)
        least = np.minimum(least, 0.01 * np.fmax(abs(ours), scale.floor))
        yield field, np.where(abs(ours - theirs) > least, ours - theirs, 0)
