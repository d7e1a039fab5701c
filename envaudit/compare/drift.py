"""How far apart two trajectories are at each step: the sizes of the gaps that `trajectory.difference` finds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from envaudit.compare.rounding.tables import Array
from envaudit.core.frames import unpack
from envaudit.trajectory import difference, tags
from envaudit.trajectory.decoding import split_array
from envaudit.trajectory.difference import Form, Gap, Leaves, Leniency, outcome_gaps, value_gaps
from envaudit.trajectory.numbers import Scale, as_numbers, precision_of
from envaudit.trajectory.record import FIELDS, Outcome, Trajectory

_LEAST_SHARE = 1e-16
"""Of arrays that differ while their sums do not."""


@dataclass(frozen=True)
class SizedGap:
    """The widest gap in one of the five fields, at one call."""

    step: int
    is_reset: bool
    root: str
    gap: Gap
    size: float | None = None
    """The absolute difference, between two finite numbers."""
    relative: float = 1.0
    """As a share of the values. Anything but a gap between floats is 1."""
    precision: float = 0.0
    """The share up to which it can be rounding."""
    is_of_unkept_floats: bool = False
    """Only a digest was kept of an array of floats, so nothing says whether it is rounding."""

    @property
    def is_rounding(self) -> bool:
        return self.relative <= self.precision


@dataclass
class Drift:
    seed: int
    steps: int
    """That both sides played."""
    calls: list[list[SizedGap]] = field(default_factory=list)
    """The gaps of each call that has any, up to where an episode ends on one side alone."""
    retyped: dict[str, str] = field(default_factory=dict)
    """Fields with equal numbers of different types, such as a bool and a numpy bool."""
    leaps: dict[int, bool] = field(default_factory=dict)
    """The steps whose jump was held against controls, and whether rounding made it. Nothing after such a one counts."""

    @property
    def gaps(self) -> Iterator[SizedGap]:
        return (sized for call in self.calls for sized in call)

    @property
    def has_grown(self) -> bool:
        """Beyond the last digits."""
        return not all(sized.is_rounding for sized in self.gaps)

    def without(self, ignored: str) -> "Drift":
        calls = ([sized for sized in call if sized.gap.field != ignored] for call in self.calls)
        return replace(self, calls=[call for call in calls if call])


def measure_drift(old: Trajectory, new: Trajectory, scale: Scale, leniency: Leniency) -> Drift:
    drift = Drift(old.seed, min(old.steps, new.steps))
    for ours, theirs in zip(old.outcomes, new.outcomes, strict=False):
        if ours.is_reset != theirs.is_reset:
            gap = next(outcome_gaps(ours, theirs))
            drift.calls.append([SizedGap(min(ours.step, theirs.step), True, gap.field, gap)])
            break
        if ours != theirs and (call := list(_widest(ours, theirs, scale, leniency, drift.retyped))):
            drift.calls.append(call)
    return drift


def _widest(
    ours: Outcome, theirs: Outcome, scale: Scale, leniency: Leniency, retyped: dict[str, str]
) -> Iterator[SizedGap]:
    for root, left, right in zip(FIELDS, unpack(ours.encoded), unpack(theirs.encoded), strict=True):
        sized = partial(SizedGap, ours.step, ours.is_reset, root)
        found = []
        for place in difference.differing_leaves(root, left, right, leniency):
            if isinstance(place, Gap):
                if not leniency.ignores(place.field):
                    found.append(sized(place))
            elif (measured := _of_leaves(place, sized, scale, leniency, retyped)) is not None:
                found.append(measured)
        if found:
            yield max(found, key=lambda gap: (not gap.is_rounding, gap.relative))


def _of_leaves(
    leaves: Leaves, sized: partial[SizedGap], scale: Scale, leniency: Leniency, retyped: dict[str, str]
) -> SizedGap | None:
    path, left, right = leaves
    ours, theirs = as_numbers(left), as_numbers(right)
    if tags.SUMMED_ARRAY in (left[0], right[0]):
        return _of_sums(leaves, sized, scale)
    if ours is None or theirs is None or ours.shape != theirs.shape or (ours.ndim and ours.dtype != theirs.dtype):
        gap = next(value_gaps(path, left, right, leniency), None)
        if gap is None:
            return None
        is_unkept = any(tag == tags.LARGE_ARRAY and split_array(data)[0].kind == "f" for tag, data in (left, right))
        return sized(gap, is_of_unkept_floats=is_unkept)
    if ours.ndim == 0 and ours == theirs and (left[0] != right[0] or ours.dtype != theirs.dtype):
        retyped.setdefault(path, f"{_type_name(left[0], ours)}, now {_type_name(right[0], theirs)}")
        return None
    return _of_elements(path, ours, theirs, sized, scale, leniency)


def _of_sums(leaves: Leaves, sized: partial[SizedGap], scale: Scale) -> SizedGap:
    """Two large arrays of floats, whose digests differ."""
    path, left, right = leaves
    gap = next(value_gaps(path, left, right))
    ours, theirs = as_numbers(left), as_numbers(right)
    if ours is None or theirs is None or left[0] != right[0] or split_array(left[1])[:2] != split_array(right[1])[:2]:
        return sized(gap, is_of_unkept_floats=True)
    shares = abs(ours.astype(float) - theirs) / np.maximum(abs(ours), scale.floor)
    relative = min(1.0, max(float(shares.max()), _LEAST_SHARE))
    return sized(gap, None, relative, max(scale.precision, precision_of(ours.dtype)), is_of_unkept_floats=True)


def _type_name(tag: bytes, value: Array) -> str:
    return f"numpy {value.dtype}" if tag in (tags.SCALAR, tags.ARRAY) else type(value.item()).__name__


def _of_elements(
    path: str, ours: Array, theirs: Array, sized: partial[SizedGap], scale: Scale, leniency: Leniency
) -> SizedGap | None:
    """The widest that is not ignored. Only lone numbers can have two dtypes here, and then they are not equal."""
    shape, ours, theirs = ours.shape, ours.reshape(-1), theirs.reshape(-1)
    kinds = (ours.dtype.kind, theirs.dtype.kind)
    tolerance = 0.0 if "b" in kinds else leniency.tolerance
    with np.errstate(all="ignore"):
        old, new = ours.astype(np.float64), theirs.astype(np.float64)
        sizes = abs(old - new)
        shares = sizes / np.maximum(np.maximum(abs(old), abs(new)), scale.floor) if "f" in kinds else np.ones(len(old))
    if ours.dtype == theirs.dtype:
        differs = difference.differing_elements(ours, theirs, tolerance)
    else:
        differs = np.array([not (tolerance and sizes[0] <= tolerance)])
    differs &= ~(np.isnan(old) & np.isnan(new))
    shares = np.where(differs, np.fmin(shares, 1.0), -1.0)  # a NaN or an infinity on one side is 1
    for index in np.argsort(-shares, kind="stable")[: int(differs.sum())]:
        place = difference.element_path(path, int(index), shape) if shape else path
        if not leniency.ignores(place):
            gap = Gap(place, str(ours[index]), str(theirs[index]), Form.VALUE)
            size = float(sizes[index]) if math.isfinite(sizes[index]) and ours.dtype.kind != "b" else None
            precision = max(scale.precision, precision_of(ours.dtype), precision_of(theirs.dtype))
            return sized(gap, size, float(shares[index]), precision if "f" in kinds and size is not None else 0.0)
    return None
