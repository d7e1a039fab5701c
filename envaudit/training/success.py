"""Follows a success rate over a training's iterations, live or from a log."""

import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.training.frameworks import SUCCESS_TAGS

THRESHOLD, WINDOW = 0.3, 20


class SuccessTracker:
    """Converged means that each of the last `window` iterations had a success rate of at least `threshold`."""

    def __init__(
        self, threshold: float = THRESHOLD, window: int = WINDOW, steps_per_iteration: int = 0, early_stop: bool = False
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
        cls, rates: Iterable[float], threshold: float = THRESHOLD, window: int = WINDOW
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
