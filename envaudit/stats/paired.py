"""The one paired-statistics module: how two sides differ, from samples that were taken in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

TRIMMED_SHARE = 0.2
"""Of the pairs, at each end. A sample that another process interrupted says nothing about either side."""


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


def trimmed_interval(differences: Sequence[float], confidence: float) -> Interval:
    """The trimmed mean of two or more values, with the two-sided interval of Tukey and McLaughlin."""
    from scipy.special import stdtrit

    ordered, count = sorted(differences), len(differences)
    cut = int(count * TRIMMED_SHARE)
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = math.fsum(winsorised) / count
    error = math.sqrt(math.fsum((value - centre) ** 2 for value in winsorised) / (len(kept) * (len(kept) - 1)))
    estimate, reach = math.fsum(kept) / len(kept), error * float(stdtrit(len(kept) - 1, (1 + confidence) / 2))
    return Interval(estimate, estimate - reach, estimate + reach)


def ratio_interval(old: Sequence[float], new: Sequence[float], confidence: float) -> Interval:
    """NEW / OLD, from positive samples. Whatever slows both samples of a pair cancels."""
    logs = trimmed_interval([math.log(b / a) for a, b in zip(old, new, strict=True)], confidence)
    return Interval(*(math.exp(max(-50, min(50, value))) for value in (logs.estimate, logs.low, logs.high)))


def corrected(confidence: float, tests: int) -> float:
    """The confidence that each of so many tests needs, for all of them to hold with this one (Bonferroni)."""
    return 1 - (1 - confidence) / tests
