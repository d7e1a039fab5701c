"""Whether a training has converged: by the tail of its reward, or by its success rate, live or from a log."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.measurement import finite
from envaudit.training.frameworks import SUCCESS_TAGS
from envaudit.training.scalars import Figures, Series

LEAST_TREND = 0.05
"""Of the tail's mean. A line that moves less across the tail, or by less than thrice its standard error, is flat."""
SUCCESS_THRESHOLD, SUCCESS_WINDOW = 0.3, 20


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


@dataclass(frozen=True)
class Success:
    status: Status
    detail: str
    asked: bool
    tail_mean: float | None = None
    first_converged_iteration: int | None = None
    warning: str | None = None


def judge_convergence(reward: Figures, threshold: float, rule: Rule, source: str = "") -> Convergence:
    """The mean of the tail must reach the threshold, and the tail must be steady."""
    mean, std, cv = reward.tail_mean, reward.tail_std, reward.cv_percent
    if mean is None:
        return Convergence(Status.DIVERGED, "the tail holds NaN or infinity", threshold, source)
    if reward.tail_points < rule.least_window or std is None:
        detail = f"the tail has {reward.tail_points} of the {rule.least_window} points that are needed"
        return Convergence(Status.NOT_JUDGED, detail, threshold, source)
    is_high = mean >= threshold
    is_steady = std <= rule.std_limit or (cv is not None and cv <= rule.cv_limit)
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
    if not moves:
        return Trend("flat", slope)
    return Trend("rising" if slope > 0 else "falling", slope)


class SuccessTracker:
    """Converged means that each of the last `window` iterations had a success rate of at least `threshold`."""

    def __init__(
        self,
        threshold: float = SUCCESS_THRESHOLD,
        window: int = SUCCESS_WINDOW,
        steps_per_iteration: int = 0,
        early_stop: bool = False,
    ) -> None:
        if window < 1:
            raise UsageError("the success window must be at least 1")
        self.threshold, self.window = threshold, window
        self.steps_per_iteration, self.early_stop = steps_per_iteration, early_stop
        self.history: list[float] = []
        self.first_converged_iteration: int | None = None
        """The length of the history when it first converged."""
        self._steps = self._streak = 0
        self._pending: list[float] = []

    @classmethod
    def from_history(
        cls, rates: Iterable[float], threshold: float = SUCCESS_THRESHOLD, window: int = SUCCESS_WINDOW
    ) -> "SuccessTracker":
        tracker = cls(threshold, window)
        for rate in rates:
            tracker._append(rate)
        return tracker

    def record_step(self, extras: Mapping[str, Any]) -> None:
        """Once for each step of the environment, with what it returned as info."""
        self._steps += 1
        log = extras.get("log") or {}
        self._pending += [float(log[tag]) for tag in SUCCESS_TAGS if log.get(tag) is not None][:1]

    @property
    def at_iteration_boundary(self) -> bool:
        return self.steps_per_iteration > 0 and self._steps % self.steps_per_iteration == 0

    def end_iteration(self) -> None:
        """An iteration in which no rate was recorded adds nothing."""
        if self._pending:
            self._append(sum(self._pending) / len(self._pending))
        self._pending = []

    def _append(self, rate: float) -> None:
        self.history.append(rate)
        self._streak = self._streak + 1 if rate >= self.threshold else 0
        if self.converged and self.first_converged_iteration is None:
            self.first_converged_iteration = len(self.history)

    @property
    def converged(self) -> bool:
        """It can turn false again."""
        return self._streak >= self.window

    @property
    def should_stop(self) -> bool:
        return self.early_stop and self.converged

    @property
    def current_iteration(self) -> int:
        return len(self.history)

    @property
    def tail_mean(self) -> float | None:
        """Of the last `window` iterations, or of all if they are fewer."""
        return statistics.fmean(self.history[-self.window :]) if self.history else None

    def check_iterations(self, framework_count: int) -> str | None:
        """What is wrong, if the counts differ by more than the one that an early stop may leave."""
        if abs(self.current_iteration - framework_count) <= 1:
            return None
        is_over = self.current_iteration > framework_count
        cause = "iterations are ended too often" if is_over else "some iterations recorded no success rate"
        return f"the tracker has {self.current_iteration} iterations and the framework {framework_count}: {cause}"
