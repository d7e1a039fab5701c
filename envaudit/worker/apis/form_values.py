"""How the tests of forms compare two values. Reproducers hold this function, so it uses nothing of ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def gap_between(ours: Any, theirs: Any) -> float:
    """The largest difference, as a share of the value. A batch may hold its numbers in a narrower type."""
    import numpy as np

    if isinstance(ours, (Mapping, tuple)):
        keys = list(ours) if isinstance(ours, Mapping) else range(len(ours))
        is_alike = len(ours) == len(theirs) and not (isinstance(ours, Mapping) and set(ours) != set(theirs))
        return max((gap_between(ours[key], theirs[key]) for key in keys), default=0.0) if is_alike else np.inf
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.size != theirs.size or ours.dtype.kind != "f" or theirs.dtype.kind not in "biuf":
        return 0.0 if np.array_equal(ours.ravel(), theirs.ravel()) else np.inf
    ours, theirs = (np.nan_to_num(side.ravel().astype(ours.dtype)).astype(float) for side in (ours, theirs))
    return float(np.max(abs(ours / 2 - theirs / 2) * 2 / np.maximum(1, abs(theirs)), initial=0))
