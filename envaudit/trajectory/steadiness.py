"""What still replays where two processes differ. A field that does not replay is left out, so that it hides nothing."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from envaudit.core.frames import pack, unpack
from envaudit.core.text import few
from envaudit.trajectory import tags
from envaudit.trajectory.decoding import split_array
from envaudit.trajectory.difference import Difference, Form, Gap, Leniency, element_path, keys_of
from envaudit.trajectory.numbers import leaves
from envaudit.trajectory.play import Side, parting
from envaudit.trajectory.record import FIELDS, Trajectory

MOST_INFO_FIELDS, MOST_OTHER_FIELDS = 64, 8
"""Past the first, all of the info is left out. Past the second, it is the state itself that does not replay."""
_TOLERANCES = {1e-12: 1e-9, 2e-6: 1e-5}
"""For a gap in the last digits of a float64 and of a float32: the share of the value that is let pass from then on."""

Pair = tuple[Side, Side]


@dataclass(frozen=True)
class Remainder:
    """The part of an environment's behaviour that replays."""

    left_out: tuple[str, ...] = ()
    tolerance: float = 0.0
    """For numbers whose last digits do not replay."""
    steps: int | None = None
    """Where those digits grow: how far a play stays within the tolerance."""

    def added_to(self, leniency: Leniency) -> Leniency:
        tolerance = max(leniency.tolerance, self.tolerance)
        return replace(leniency, ignored=(*leniency.ignored, *self.left_out), tolerance=tolerance)

    def without(self, field: str) -> Remainder:
        return replace(self, left_out=(*self.left_out, field))

    @property
    def lacks_only_info(self) -> bool:
        return not self.tolerance and all(map(is_info, self.left_out))

    def describe(self) -> str:
        parts = []
        if self.left_out:
            parts.append(f"without {few(self.left_out)}")
        if self.tolerance:
            parts.append(f"within a tolerance of {self.tolerance:.2g}")
        if self.steps is not None:
            parts.append(f"as far as step {self.steps}")
        return ", ".join(parts)


WHOLE = Remainder()


@dataclass(frozen=True)
class Unsteady:
    """A difference between two processes."""

    pair: Pair
    difference: Difference
    behind: Remainder
    """With this much compared, it is the first."""

    def describe(self) -> str:
        gap, place = self.difference.gap, f"seed {self.pair[0].trajectory.seed}, step {self.difference.step}"
        return f"{place}: {gap.field} is {gap.left} in one process, {gap.right} in another"


@dataclass(frozen=True)
class Survey:
    found: tuple[Unsteady, ...]
    remainder: Remainder | None
    """None if nothing is left that replays."""


def is_info(field: str | None) -> bool:
    return keys_of(field or "")[:1] == ("info",)


def steady_digest(trajectory: Trajectory, leniency: Leniency) -> str:
    """Without the fields that are ignored."""
    if not leniency.ignored:
        return trajectory.digest
    digest = hashlib.sha256()
    for outcome in trajectory.outcomes:
        for name, node in zip(FIELDS, unpack(outcome.encoded)):
            for field, leaf in leaves(name, node):
                if not leniency.ignores(field):
                    digest.update(ascii(field).encode() + pack(*leaf))
    return digest.hexdigest()


def survey(pairs: Sequence[Pair], leniency: Leniency, known: Remainder = WHOLE) -> Survey:
    """Each pair made the same calls in two processes. Leaves out one difference after another, until none is left."""
    found: list[Unsteady] = []
    remainder: Remainder | None = known
    while remainder is not None:
        unsteady = []
        for pair in pairs:
            difference = parting(*pair, remainder.added_to(leniency))
            if difference is not None and (remainder.steps is None or difference.step <= remainder.steps):
                unsteady.append(Unsteady(pair, difference, remainder))
        if not unsteady:
            break
        found.append(min(unsteady, key=lambda candidate: candidate.difference.step))
        remainder = _behind(found[-1], leniency)
    return Survey(tuple(found), remainder)


def _behind(unsteady: Unsteady, leniency: Leniency) -> Remainder | None:
    gap, remainder = unsteady.difference.gap, unsteady.behind
    infos = [field for field in remainder.left_out if is_info(field)]
    if gap.form is not Form.COURSE and is_info(gap.field):
        return remainder.without((gap.array or gap.field) if len(infos) < MOST_INFO_FIELDS else "info")
    if remainder.tolerance:
        steps = unsteady.difference.step // 2
        return replace(remainder, steps=steps) if steps else None
    if tolerance := _tolerance_for(gap):
        return replace(remainder, tolerance=tolerance)
    is_of_the_course = gap.form is Form.COURSE or keys_of(gap.field)[0] in ("terminated", "truncated")
    if is_of_the_course or len(remainder.left_out) - len(infos) == MOST_OTHER_FIELDS:
        return None
    remainder = remainder.without(gap.field)
    return remainder if _has_observation(unsteady.pair[0], remainder.added_to(leniency)) else None


def _tolerance_for(gap: Gap) -> float:
    """0 unless the gap is in the last digits of a float."""
    try:
        left, right = float(gap.left), float(gap.right)
    except ValueError:
        return 0.0
    if gap.left.lstrip("-").isdigit() or not math.isfinite(left - right):
        return 0.0
    size = max(abs(left), abs(right), 1.0)
    return next((share * size for digits, share in _TOLERANCES.items() if abs(left - right) <= digits * size), 0.0)


def _has_observation(side: Side, leniency: Leniency) -> bool:
    """Whether any part of it is still compared."""
    for path, (tag, payload) in leaves("observation", next(unpack(side.trajectory.outcomes[0].encoded))):
        shape = split_array(payload)[1] if tag == tags.ARRAY else ()
        if any(not leniency.ignores(element_path(path, index, shape)) for index in range(math.prod(shape))):
            return True
    return False
