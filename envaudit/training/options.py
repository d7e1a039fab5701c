"""What is read from a training's log, and what is checked."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from envaudit.core.errors import UsageError, require_one_of
from envaudit.training import success
from envaudit.training.convergence import Rule
from envaudit.training.frameworks import FRAMEWORKS
from envaudit.training.thresholds import Thresholds, load_thresholds


@dataclass(frozen=True)
class Checks:
    """The fields are named as in a config file."""

    framework: str | None = None
    reward_tag: str | None = None
    episode_length_tag: str | None = None
    success_rate_tag: str | None = None
    throughput_tag: str | None = None
    check_convergence: bool = False
    reward_threshold: float | None = None
    thresholds: str | None = None
    mode: str = "full"
    task: str | None = None
    workflow: str | None = None
    cv_limit: float = Rule.cv_limit
    std_limit: float = Rule.std_limit
    least_window: int = Rule.least_window
    check_success: bool = False
    success_threshold: float | None = None
    success_window: int = success.WINDOW
    iterations: int | None = None

    def __post_init__(self) -> None:
        if self.framework is not None:
            require_one_of("framework", self.framework, FRAMEWORKS)
        for holds, problem in (
            (math.isfinite(self.reward_threshold or 0), "--reward-threshold must be a finite number"),
            (math.isfinite(self.success_threshold or 0), "--success-threshold must be a finite number"),
            (self.cv_limit >= 0 and self.std_limit >= 0, "--cv-limit and --std-limit must be numbers from 0 up"),
            (self.least_window >= 2, "--least-window must be at least 2, as one point has no spread"),
            (self.success_window >= 1, "--success-window must be at least 1"),
            (self.table is None or self.task, "--thresholds needs --task, to look it up"),
        ):
            if not holds:
                raise UsageError(problem)

    @cached_property
    def table(self) -> Thresholds | None:
        return load_thresholds(Path(self.thresholds).expanduser(), self.mode) if self.thresholds else None

    @property
    def rule(self) -> Rule:
        return Rule(self.cv_limit, self.std_limit, self.least_window)

    @property
    def asks_convergence(self) -> bool:
        return self.check_convergence or self.reward_threshold is not None or self.thresholds is not None

    @property
    def asks_success(self) -> bool:
        return self.check_success or self.success_threshold is not None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Keys that belong to other commands are passed over."""
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.name in data})
