"""Draws each batch from one of several sources, by weight."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.offline.batches.batch import Batch
from envaudit.offline.batches.reader import JsonReader

SAMPLER = "sampler"


class MixedInput:
    """A source is what `JsonReader` takes, a callable that gives a batch, or "sampler" for the live environment.

    The weights are shares of batches, not of rows, and need not add up to 1.
    """

    def __init__(
        self,
        weights: Mapping[Any, float],
        sampler: Callable[[], Batch] | None = None,
        seed: int = 0,
        shuffle_buffer: int = 0,
    ) -> None:
        if not (all(0 <= weight < math.inf for weight in weights.values()) and any(weights.values())):
            raise UsageError("the weights of the inputs must be numbers from 0 up, and not all 0")
        self._rng, self._weights = random.Random(seed), list(weights.values())
        self._sources: list[Callable[[], Batch]] = []
        for source in weights:
            if source == SAMPLER and sampler is None:
                raise UsageError('the input "sampler" needs a live environment')
            source = (source == SAMPLER and sampler) or source
            self._sources.append(source if callable(source) else JsonReader(source, seed, shuffle_buffer).next)

    def next(self) -> Batch:
        return self._rng.choices(self._sources, self._weights)[0]()
