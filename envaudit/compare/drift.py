"""How far apart two trajectories are at each step."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import split_array
from envaudit.trajectory.difference import (
    Form,
    Gap,
    Leaves,
    differing_leaves,
    element_path,
    outcome_gaps,
    value_gaps,
)
from envaudit.trajectory.leniency import Leniency
from envaudit.trajectory.numbers import Scale, as_numbers, precision_of
from envaudit.trajectory.record import FIELDS, Outcome, Trajectory


@dataclass(frozen=True)
class Sized:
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

    @property
    def is_rounding(self) -> bool:
        return self.relative <= self.precision


@dataclass
class Drift:
    seed: int
    steps: int
    """That both sides played."""
    calls: list[list[Sized]] = field(default_factory=list)
    """The gaps of each call that has any, up to where an episode ends on one side alone."""
    retyped: dict[str, str] = field(default_factory=dict)
    """Fields with equal numbers of different types, such as a bool and a numpy bool."""

    @property
    def gaps(self) -> Iterator[Sized]:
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
            drift.calls.append([Sized(min(ours.step, theirs.step), True, gap.field, gap)])
            break
        if ours != theirs and (call := list(_widest(ours, theirs, scale, leniency, drift.retyped))):
            drift.calls.append(call)
    return drift


def _widest(
    ours: Outcome, theirs: Outcome, scale: Scale, leniency: Leniency, retyped: dict[str, str]
) -> Iterator[Sized]:
    for root, left, right in zip(FIELDS, unpack(ours.encoded), unpack(theirs.encoded), strict=True):
        found: list[Sized] = []
        for each in differing_leaves(root, left, right, leniency):
            for gap, *sizes in _measured(each, scale, leniency, retyped):
                found.append(Sized(ours.step, ours.is_reset, root, gap, *sizes))  # type: ignore[arg-type]
        if found:
            yield max(found, key=lambda sized: (not sized.is_rounding, sized.relative))


_LEAST_SHARE = 1e-16
"""Of arrays that differ while their sums do not."""
_Measured = tuple[Gap] | tuple[Gap, float | None, float, float]


def _measured(found: Leaves | Gap, scale: Scale, leniency: Leniency, retyped: dict[str, str]) -> Iterable[_Measured]:
    if isinstance(found, Gap):
        return [] if leniency.ignores(found.field) else [(found,)]
    path, left, right = found
    ours, theirs = as_numbers(left), as_numbers(right)
    if tags.SUMMED_ARRAY in (left[0], right[0]):
        return _of_sums(found, scale, leniency)
    if ours is None or theirs is None or ours.shape != theirs.shape or (ours.ndim and ours.dtype != theirs.dtype):
        return [(gap,) for gap in islice(value_gaps(path, left, right, leniency), 1)]
    if ours.ndim == 0 and ours == theirs and (left[0] != right[0] or ours.dtype != theirs.dtype):
        retyped.setdefault(path, f"{_type_name(left[0], ours)}, now {_type_name(right[0], theirs)}")
        return []
    return _widest_element(path, ours, theirs, scale, leniency)


def _of_sums(found: Leaves, scale: Scale, leniency: Leniency) -> list[_Measured]:
    """Two large arrays of floats, whose digests differ."""
    path, left, right = found
    gap, ours, theirs = next(value_gaps(path, left, right)), as_numbers(left), as_numbers(right)
    if ours is None or theirs is None or left[0] != right[0] or split_array(left[1])[:2] != split_array(right[1])[:2]:
        return [(gap,)]
    sizes = abs(ours.astype(float) - theirs) / np.maximum(abs(ours), scale.floor)
    return [
        (gap, None, min(1.0, max(float(sizes.max()), _LEAST_SHARE)), max(scale.precision, precision_of(ours.dtype)))
    ]


def _type_name(tag: bytes, value: np.ndarray[Any, Any]) -> str:
    return f"numpy {value.dtype}" if tag in (tags.SCALAR, tags.ARRAY) else type(value.item()).__name__


def _widest_element(
    path: str, ours: np.ndarray[Any, Any], theirs: np.ndarray[Any, Any], scale: Scale, leniency: Leniency
) -> list[_Measured]:
    shape, ours, theirs = ours.shape, ours.reshape(-1), theirs.reshape(-1)
    is_float = "f" in (ours.dtype.kind, theirs.dtype.kind)
    with np.errstate(all="ignore"):
        a, b = ours.astype(np.float64), theirs.astype(np.float64)
        differs = ((ours != theirs) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
        sizes = abs(a - b)
        shares = sizes / np.maximum(np.maximum(abs(a), abs(b)), scale.floor) if is_float else np.ones(len(a))
    if leniency.tolerance and "b" not in (ours.dtype.kind, theirs.dtype.kind):
        differs &= ~(sizes <= leniency.tolerance)
    shares = np.where(differs, np.fmin(shares, 1.0), -1.0)  # a NaN or an infinity on one side is 1
    for index in np.argsort(-shares, kind="stable")[: int(differs.sum())]:
        place = element_path(path, int(index), shape) if shape else path
        if not leniency.ignores(place):
            gap = Gap(place, str(ours[index]), str(theirs[index]), Form.VALUE)
            size = float(sizes[index]) if math.isfinite(sizes[index]) and ours.dtype.kind != "b" else None
            precision = max(scale.precision, precision_of(ours.dtype), precision_of(theirs.dtype)) * is_float
            return [(gap, size, float(shares[index]), precision)]
    return []
