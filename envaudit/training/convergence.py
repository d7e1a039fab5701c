"""Whether a training has converged: by its reward, whose threshold may be in Isaac Lab's `configs.yaml`, or by its
success rate, live or from a log.
"""

import math
import re
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.text import one_line
from envaudit.stacks.textfile import read_text
from envaudit.training.frameworks import SUCCESS_TAGS
from envaudit.training.logs import EXTRA

SUCCESS_THRESHOLD, SUCCESS_WINDOW = 0.3, 20
_MOST_YAML_BYTES, _MOST_YAML_DEPTH = 1 << 20, 32


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    DIVERGED = "diverged"
    NOT_JUDGED = "not_judged"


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


@dataclass(frozen=True)
class Thresholds:
    name: str
    entries: dict[str, Any]

    def reward(self, workflow: str, task: str) -> tuple[float | None, str]:
        """With where it comes from, or why there is none."""
        names = (f"{workflow}:{task}", task)
        keys = [name for name in names if name in self.entries]
        # Patterns are anchored only at the start; Isaac Lab's own files rely on that.
        keys += [key for name in names for key in self.entries if not keys and self._pattern(key).match(name)]
        if not keys:
            return None, f"no key of {self.name} matches {names[0]}"
        source, entry = f"the key {keys[0]} of {self.name}", self.entries[keys[0]]
        lower = _lowered(entry).get("lower_thresholds")
        if (value := _lowered(lower).get("reward")) is None:
            return None, f"{source} has no reward under lower_thresholds"
        try:
            number = math.nan if isinstance(value, bool) else float(value)  # YAML 1.1 takes 1e3 for a string
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise UsageError(f"{source}: the reward must be a number")
        return number, source

    def _pattern(self, key: str) -> re.Pattern[str]:
        try:
            return re.compile(key)
        except (re.error, RecursionError) as error:
            raise UsageError(f"{self.name}: the key {one_line(key, 80)} is no regular expression: {error}") from error


def _lowered(table: Any) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in table.items()} if isinstance(table, dict) else {}


def load_thresholds(path: Path, mode: str) -> Thresholds:
    try:
        import yaml
    except ImportError as error:
        raise UsageError(EXTRA) from error
    text = read_text(path, _MOST_YAML_BYTES)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MOST_YAML_DEPTH:
                raise UsageError(f"{path} is nested more than {_MOST_YAML_DEPTH} deep")
        modes = _lowered(yaml.safe_load(text))
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path} is not valid YAML: {one_line(error)}") from error
    if not modes:
        raise UsageError(f"{path} holds no mode, such as `full:`")
    require_one_of("mode", mode.lower(), modes)
    if not isinstance(entries := modes[mode.lower()], dict):
        raise UsageError(f"{path}: the mode {mode} holds no tasks")
    return Thresholds(f"{path.name} [{mode}]", {str(key): entry for key, entry in entries.items()})
