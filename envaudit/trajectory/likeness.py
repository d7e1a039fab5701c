"""Tells whether two implementations of one episode agree up to rounding, whatever types they return."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envaudit.trajectory.difference import Leniency
from envaudit.trajectory.record import FIELDS

Row = dict[str, Any]
"""What one call returned: a flat array for each field."""

_LAST_PLACES = 16
_MARGIN = 4
"""A gap may be so many times as wide as that of the controls."""
_CLEAR = 30
"""A gap that passes its limit by less is slight. Large hidden values give a few such, and a wrong constant many."""
_GROWN = 0.01
"""Once a control is off by this share, the rest of the episode says nothing."""
_JUMP = 1e3


@dataclass(frozen=True)
class Parting:
    step: int
    field: str
    ours: str
    theirs: str
    gap: float | None = None


@dataclass(frozen=True)
class Compared:
    seed: int = 0
    steps: int = 0
    """That could be judged."""
    has_ended: bool = False
    is_exact: bool = True
    widest: Parting | None = None
    """Of the gaps before `parting`."""
    slight_gaps: int = 0
    slight: Parting | None = None
    """The first of those."""
    parting: Parting | None = None
    """The first gap that is clearly no rounding."""
    is_unsettled: bool = False
    """That gap has grown by degrees, and no control reaches the state to show whether rounding does so."""
    is_steady: bool = True
    """Our side repeats itself."""


def row_of(returned: Sequence[Any], leniency: Leniency) -> Row:
    found = (pair for name, value in zip(FIELDS, returned) for pair in _arrays(name, value))
    return {field: array for field, array in found if not leniency.ignores(field)}


def _arrays(field: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A tuple of numbers is an array. None is a value that the API has dropped."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _arrays(f"{field}[{json.dumps(str(key))}]", part)
    elif isinstance(value, (list, tuple)) and not all(map(np.isscalar, value)):
        for index, part in enumerate(value):
            yield from _arrays(f"{field}[{index}]", part)
    elif value is not None:
        yield field, np.array(value).ravel()


def precision_of(rows: Sequence[Row]) -> float:
    """As a share of a value, by the coarsest floats that either side returns."""
    arrays = (array for row in rows for array in row.values() if array.dtype.kind == "f")
    return _LAST_PLACES * max((float(np.finfo(array.dtype).eps) for array in arrays), default=0.0)


def compare_rows(
    ours: Sequence[Row],
    theirs: Sequence[Row],
    start: int,
    precision: float,
    leniency: Leniency,
    play_controls: Callable[[], list[list[Row]]],
    is_renewed: bool,
) -> Compared:
    """A gap is rounding if it lies in the last digits, or if the controls make one nearly as wide. They are our side
    with its last digits disturbed. Where the state `is_renewed` before each step, only that step's controls count."""
    controls, found = functools.cache(play_controls), Compared()
    for step in range(start, min(len(ours), len(theirs))):
        for field in _fields_of(ours[step], theirs[step]):
            left, right = ours[step].get(field), theirs[step].get(field)
            gaps = _gaps(left, right)
            if not (gaps > leniency.tolerance).any():
                continue
            found, allowed = replace(found, is_exact=False), np.full(gaps.shape, leniency.tolerance)
            if _is_inexact(left, right):
                allowed += precision * np.maximum(1, np.nan_to_num(np.abs(ours[step][field].astype(float)), posinf=1))
            if (gaps > allowed).any() and step:
                reach = _reach(ours, controls(), field, range(step if is_renewed else start, step + 1))
                if reach is None:
                    return found
                allowed += _MARGIN * reach
            gap = _parting(step, field, left, right, np.where(gaps > allowed, gaps, 0) if any(gaps > allowed) else gaps)
            if (gaps > _CLEAR * allowed).any():
                is_gradual = found.widest is not None and (gap.gap or np.inf) < _JUMP * (found.widest.gap or 0)
                is_unsettled = is_gradual and not is_renewed and not _have_moved(ours, controls(), step)
                return replace(found, steps=step, parting=gap, is_unsettled=is_unsettled)
            if (gaps > allowed).any() and (is_renewed or _have_moved(ours, controls(), step)):
                found = replace(found, slight=found.slight or gap, slight_gaps=found.slight_gaps + 1)
            if found.widest is None or (gap.gap or 0) > (found.widest.gap or 0):
                found = replace(found, widest=gap)
        has_ended = any(ours[step].get(flag, np.False_).any() for flag in ("terminated", "truncated"))
        found = replace(found, steps=step, has_ended=has_ended)
    return found


def _fields_of(ours: Row, theirs: Row) -> list[str]:
    """Without the observation, where either side has dropped that of an episode's last step."""
    has_both = all(any(field.startswith("observation") for field in row) for row in (ours, theirs))
    return [field for field in {**ours, **theirs} if has_both or not field.startswith("observation")]


def _is_inexact(left: Any, right: Any) -> bool:
    is_comparable = left is not None and right is not None and left.shape == right.shape
    return (
        is_comparable
        and {left.dtype.kind, right.dtype.kind} <= set("biuf")
        and "f" in left.dtype.kind + right.dtype.kind
    )


def _gaps(left: Any, right: Any) -> Any:
    """For each element. It is infinite where there is no measure for it."""
    if left is None or right is None or left.shape != right.shape:
        return np.array([np.inf])
    if not {left.dtype.kind, right.dtype.kind} <= set("biuf"):
        return np.array([0.0 if left.tolist() == right.tolist() else np.inf])
    left, right = left.astype(float), right.astype(float)
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(abs(left - right), nan=np.inf, posinf=np.inf)
    return np.where((left == right) | (np.isnan(left) & np.isnan(right)), 0.0, gaps)


def _reach(ours: Sequence[Row], controls: list[list[Row]], field: str, steps: range) -> float | None:
    """The widest gap that a control has in the field. None if one has gone another way by then."""
    reach = 0.0
    for control in controls:
        if len(control) < steps.stop:
            return None
        for step in steps:
            for name, values in ours[step].items():
                gaps = _gaps(values, control[step].get(name))
                if gaps.any() and not (
                    _is_inexact(values, values) and (gaps < _GROWN * np.maximum(1, abs(values))).all()
                ):
                    return None
                reach = max(reach, gaps.max(initial=0)) if name == field else reach
    return reach


def _have_moved(ours: Sequence[Row], controls: list[list[Row]], last: int) -> bool:
    pairs = (pair for control in controls for pair in zip(ours[: last + 1], control))
    return any(_gaps(values, other.get(name)).any() for own, other in pairs for name, values in own.items())


def _parting(step: int, field: str, left: Any, right: Any, gaps: Any) -> Parting:
    if left is None or right is None or left.shape != right.shape:
        words = ["absent" if side is None else f"of {side.size} values" for side in (left, right)]
        return Parting(step, field, words[0], words[1])
    index = int(gaps.argmax())
    gap = float(gaps[index]) if np.isfinite(gaps[index]) and _is_inexact(left, right) else None
    return Parting(
        step, f"{field}[{index}]" if left.size > 1 else field, str(left[index])[:200], str(right[index])[:200], gap
    )
