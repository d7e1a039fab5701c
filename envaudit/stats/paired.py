"""The one paired-statistics module: how two sides differ, from samples that were taken in pairs."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

TRIMMED_SHARE = 0.2
"""Of the pairs, at each end. A sample that another process interrupted says nothing about either side."""
LEAST_FOR_VARIATE = 8


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float


def trimmed_interval(differences: Sequence[float], confidence: float, fitted: int = 0) -> Interval:
    """The trimmed mean of two or more values, with the two-sided interval of Tukey and McLaughlin.

    `fitted` is the number of parameters that were taken from the same values.
    """
    from scipy.special import stdtrit

    ordered, count = sorted(differences), len(differences)
    cut = int(count * TRIMMED_SHARE)
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    freedom = len(kept) - 1 - fitted
    centre = math.fsum(winsorised) / count
    error = math.sqrt(math.fsum((value - centre) ** 2 for value in winsorised) / (len(kept) * freedom))
    estimate, reach = math.fsum(kept) / len(kept), error * float(stdtrit(freedom, (1 + confidence) / 2))
    return Interval(estimate, estimate - reach, estimate + reach)


def log_ratios(old: Sequence[float], new: Sequence[float]) -> list[float]:
    """Of positive samples. Whatever slows both samples of a pair cancels."""
    return [math.log(after / before) for before, after in zip(old, new, strict=True)]


def ratio_interval(logs: Sequence[float], confidence: float, noise: Sequence[float] = ()) -> Interval:
    """NEW / OLD, from the pairs' log ratios.

    `noise` holds those of something that is the same on both sides and was measured along: a control variate. The
    part of each pair that follows it is taken out, unless it turns out to differ between the sides after all.
    """
    found = trimmed_interval(logs, confidence)
    if len(noise) >= LEAST_FOR_VARIATE and (own := trimmed_interval(noise, 0.99)).low <= 0 <= own.high:
        slope = _slope(noise, logs)
        adjusted = trimmed_interval([y - slope * x for x, y in zip(noise, logs, strict=True)], confidence, fitted=1)
        found = min(found, adjusted, key=lambda each: each.high - each.low)
    return Interval(*(math.exp(max(-50, min(50, value))) for value in (found.estimate, found.low, found.high)))


def _slope(xs: Sequence[float], ys: Sequence[float]) -> float:
    """The median slope between two points (Theil and Sen), which an interrupted sample does not pull."""
    pairs = itertools.combinations(zip(xs, ys, strict=True), 2)
    slopes = [(d - b) / (c - a) for (a, b), (c, d) in pairs if c != a]
    return max(0.0, statistics.median(slopes)) if slopes else 0.0


def corrected(confidence: float, tests: int) -> float:
    """The confidence that each of so many tests needs, for all of them to hold with this one (Bonferroni)."""
    return 1 - (1 - confidence) / tests
