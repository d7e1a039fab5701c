"""Whether a reward has converged: the mean of its tail reaches a threshold, and the tail is steady."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from envaudit.core.measurement import finite
from envaudit.training.scalars import Figures, Series

LEAST_TREND = 0.05
"""Of the tail's mean. A line that moves less across the tail, or by less than thrice its standard error, is flat."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    DIVERGED = "diverged"
    NOT_JUDGED = "not_judged"


@dataclass(frozen=True)
class Rule:
    cv_limit: float = 20.0
    """In percent."""
    std_limit: float = 0.0
    """A tail that varies no more is steady whatever its CV, which says nothing about a reward near zero."""
    least_window: int = 5


@dataclass(frozen=True)
class Trend:
    word: str
    slope: float
    """Of the least-squares line through the tail, for each point."""


@dataclass(frozen=True)
class Convergence:
    status: Status
    detail: str
    threshold: float | None = None
    source: str = ""
    """Of the threshold."""


def judge_convergence(reward: Figures, threshold: float, rule: Rule, source: str = "") -> Convergence:
    mean, std, cv = reward.tail_mean, reward.tail_std, reward.cv_percent
    if mean is None:
        return Convergence(Status.DIVERGED, "the tail holds NaN or infinity", threshold, source)
    if reward.tail_points < rule.least_window or std is None:
        detail = f"the tail has {reward.tail_points} of the {rule.least_window} points that are needed"
        return Convergence(Status.NOT_JUDGED, detail, threshold, source)
    is_high, is_steady = mean >= threshold, std <= rule.std_limit or (cv is not None and cv <= rule.cv_limit)
    spread = f"a standard deviation of {std:.3g}" if cv is None else f"a CV of {cv:.4g}%"
    detail = (
        f"the tail's mean of {mean:.7g} {'reaches' if is_high else 'is under'} {threshold:.7g}, "
        f"and it is {'steady' if is_steady else 'not steady'}, with {spread}"
    )
    return Convergence(Status.PASSED if is_high and is_steady else Status.FAILED, detail, threshold, source)


@np.errstate(all="ignore")
def trend_of(series: Series) -> Trend | None:
    count = len(series.tail)
    if count < 3:
        return None
    xs, ys = np.arange(count) - (count - 1) / 2, series.tail - series.tail.mean()
    if (slope := finite(xs @ ys / (xs @ xs))) is None:
        return None
    error = np.sqrt(((ys - slope * xs) ** 2).sum() / (count - 2) / (xs @ xs))
    moves = abs(slope) > 3 * error and abs(slope) * (count - 1) > LEAST_TREND * abs(series.tail.mean())
    return Trend("flat" if not moves else "rising" if slope > 0 else "falling", slope)
