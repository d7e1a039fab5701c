"""Intervals of one side alone."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envaudit.stats.paired import Interval


def rate_interval(successes: int, count: int, confidence: float) -> Interval:
    """The exact interval of Clopper and Pearson."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(successes, count - successes + 1, tail)) if successes else 0.0
    high = float(betaincinv(successes + 1, count - successes, 1 - tail)) if successes < count else 1.0
    return Interval(successes / count, low, high)


def mean_interval(values: Sequence[float], confidence: float) -> Interval:
    """Of two or more values."""
    low, high = mean_bounds(np.array(values, float), confidence)
    mean = statistics.fmean(values)
    return Interval(mean, min(mean, float(low)), max(mean, float(high)))


def mean_bounds(samples: NDArray[Any], confidence: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Student's interval of each sample along the last axis, widened on the side of the sample's longer tail.

    A sample that lacks the far end of a long tail has both a low mean and a low spread, so Student's interval misses
    on that side. The widening is the skewness term of the Cornish-Fisher expansion of Student's statistic.
    """
    from scipy.special import stdtrit

    count, mean = samples.shape[-1], samples.mean(axis=-1)
    spread = samples.std(axis=-1, ddof=1)
    scores = (samples - mean[..., None]) / np.where(spread > 0, spread, 1)[..., None]
    skewness = (scores**3).sum(axis=-1) * count / ((count - 1) * max(1, count - 2))
    skewness = np.clip(skewness, -math.sqrt(count) / 3, math.sqrt(count) / 3)  # a sample with more has met the tail
    errors = float(stdtrit(count - 1, (1 + confidence) / 2))
    shift = _allowance(count) * skewness * (2 * errors**2 + 1) / (6 * math.sqrt(count))
    error = spread / math.sqrt(count)
    return mean - (errors - np.minimum(shift, 0)) * error, mean + (errors + np.maximum(shift, 0)) * error


def _allowance(count: int) -> float:
    """Such a sample understates its skewness too. This factor just holds 95% on simulated lognormal tails."""
    return 1.5 + 50 / max(count, 10)
