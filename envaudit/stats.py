"""Pure statistics: how two sides differ, from samples that were taken in pairs, and intervals of one side alone."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

TRIMMED_SHARE = 0.2
"""Of the pairs, at each end. A sample that another process interrupted says nothing about either side."""
LEAST_FOR_VARIATE = 8
RESAMPLES = 10_000
Array = np.ndarray[Any, Any]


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

    ordered = sorted(differences)
    count = len(ordered)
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
        found = min(found, adjusted, key=lambda interval: interval.high - interval.low)
    return Interval(*(math.exp(max(-50, min(50, value))) for value in (found.estimate, found.low, found.high)))


def _slope(xs: Sequence[float], ys: Sequence[float]) -> float:
    """The median slope between two points (Theil and Sen), which an interrupted sample does not pull."""
    pairs = itertools.combinations(zip(xs, ys, strict=True), 2)
    slopes = [(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if x2 != x1]
    return max(0.0, statistics.median(slopes)) if slopes else 0.0


def corrected(confidence: float, tests: int) -> float:
    """The confidence that each of so many tests needs, for all of them to hold with this one (Bonferroni)."""
    return 1 - (1 - confidence) / tests


def mcnemar(only_old: int, only_new: int) -> float:
    """The exact two-sided p-value, from the numbers of pairs in which just one side succeeded."""
    from scipy.special import bdtr

    count = only_old + only_new
    return min(1.0, 2 * float(bdtr(min(only_old, only_new), count, 0.5))) if count else 1.0


def rate_difference(only_old: int, only_new: int, pairs: int, confidence: float) -> Interval:
    """NEW - OLD, with the interval of Bonett and Price, which stays wide where few pairs were seen and none differ."""
    old, new = (only_old + 1) / (pairs + 2), (only_new + 1) / (pairs + 2)
    error = math.sqrt((old + new - (new - old) ** 2) / (pairs + 2))
    reach = statistics.NormalDist().inv_cdf((1 + confidence) / 2) * error
    estimate = (only_new - only_old) / pairs
    return Interval(estimate, max(-1.0, min(estimate, new - old - reach)), min(1.0, max(estimate, new - old + reach)))


def sign_flip(differences: Sequence[float], resamples: int = RESAMPLES) -> float:
    """The two-sided p-value of the mean, if the sides of each pair could as well have been swapped."""
    values = np.array(differences, float)
    rng = np.random.default_rng(0)  # the same evidence gives the same report
    block = max(1, (1 << 20) // len(values))
    shapes = ((min(block, resamples - start), len(values)) for start in range(0, resamples, block))
    means = np.concatenate([(values * (2 * rng.integers(2, size=shape) - 1)).mean(axis=1) for shape in shapes])
    return (1 + int(np.count_nonzero(np.abs(means) >= abs(values.mean()) * (1 - 1e-9)))) / (1 + resamples)


def _signed_ranks(gaps: Array) -> Array:
    """Along the first axis. A gap of 0 has no rank, and equal gaps are ranked in their order."""
    order = abs(gaps).argsort(axis=0, kind="stable").argsort(axis=0, kind="stable")
    return np.asarray(np.sign(gaps) * (order + 1 - (gaps == 0).sum(axis=0)))


def signed_rank_scores(gaps: Array) -> Array:
    """For each series along the first axis: the sum of its signed ranks, in standard deviations.

    This is Wilcoxon's test of whether paired gaps lean one way. It assumes only that either sign is as likely.
    """
    ranks = _signed_ranks(gaps)
    return np.asarray(ranks.sum(axis=0) / np.sqrt(np.maximum(1, (ranks**2).sum(axis=0))))


def signed_rank_chance(gaps: Array) -> float:
    """The exact chance that one series leans as far, either way, if its signs are thrown by a coin."""
    ranks = _signed_ranks(gaps).astype(int)
    chances = np.ones(1)
    for rank in abs(ranks[ranks != 0]):
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    lesser = min(ranks[ranks > 0].sum(), -ranks[ranks < 0].sum())
    return min(1.0, 2 * float(chances[: lesser + 1].sum()))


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


def mean_bounds(samples: Array, confidence: float) -> tuple[Array, Array]:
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
    # Such a sample understates its skewness too. This factor just holds 95% on simulated lognormal tails.
    allowance = 1.5 + 50 / max(count, 10)
    shift = allowance * skewness * (2 * errors**2 + 1) / (6 * math.sqrt(count))
    error = spread / math.sqrt(count)
    return mean - (errors - np.minimum(shift, 0)) * error, mean + (errors + np.maximum(shift, 0)) * error
