"""Intervals of one side alone."""

import math
import statistics
from collections.abc import Sequence

from envaudit.stats.paired import Interval


def rate_interval(successes: int, count: int, confidence: float) -> Interval:
    """The exact interval of Clopper and Pearson."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(successes, count - successes + 1, tail)) if successes else 0.0
    high = float(betaincinv(successes + 1, count - successes, 1 - tail)) if successes < count else 1.0
    return Interval(successes / count, low, high)


def mean_interval(values: Sequence[float], confidence: float) -> Interval:
    """Student's, of two or more values."""
    from scipy.special import stdtrit

    mean, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
    reach = error * float(stdtrit(len(values) - 1, (1 + confidence) / 2))
    return Interval(mean, mean - reach, mean + reach)
