"""A large array of floats in a few numbers that move by about as much as its elements do. Pins store what follows from
them, so to change them takes a new form of pin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

SUMS = 1024
_GOLDEN = 0.6180339887498949


def sums_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A weighted sum of each part, in the array's own type."""
    terms = np.zeros(-(-array.size // SUMS) * SUMS)
    terms[: array.size] = np.arcsinh(array.reshape(-1))  # so that large values do not drown their neighbours
    if not np.isfinite(terms.sum()):
        terms = np.nan_to_num(terms, nan=3.1, posinf=5.3, neginf=-7.7)
    parts = terms.reshape(SUMS, -1)
    return np.asarray((parts * weights(0, parts.shape[1])).sum(axis=1) / np.sqrt(parts.shape[1]), array.dtype)


@functools.lru_cache(maxsize=1024)
def weights(start: int, size: int) -> np.ndarray[Any, Any]:
    """From 0.5 to 1.5 in size, of both signs, and all different: neither a swap nor a shift of elements cancels."""
    shares = (np.arange(size) + start + 1) * _GOLDEN % 1
    return np.asarray(np.where(shares < 0.5, -1, 1) * (0.5 + shares))
