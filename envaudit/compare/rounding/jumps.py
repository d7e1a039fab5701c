"""Finds a gap that jumps, which rounding does not: that starts within the floats' precision, and grows by degrees."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from envaudit.compare.drift import Drift, SizedGap

LEAST_JUMP = 1e-7
"""As a share of the value. An iterative solver that stops one round sooner moves its result by about this much."""
JUMP = 1e3
"""A gap so many times wider than any before it has jumped. Rounding does this now and then, when it moves a contact
or a comparison to another step, but not in most plays."""
LEAP = 1e6
"""Rounding practically never does this."""
_LEAST_ALIKE = 3


@dataclass(frozen=True)
class Jump:
    drift: Drift
    sized: SizedGap
    is_certain: bool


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
