"""What is read from a training's log, and what is checked."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envaudit.core.errors import UsageError, require_one_of
from envaudit.runs.declaring import Declared, lower_case, option
from envaudit.training import success
from envaudit.training.convergence import Rule
from envaudit.training.frameworks import FRAMEWORKS
from envaudit.training.thresholds import Thresholds, load_thresholds


def _tag(what: str) -> str | None:
    return option(None, "TAG", f"The tag of the {what}, if not the framework's.")


def _as_isaac_lab(flag: str) -> tuple[str, str]:
    """Its scripts spell flags with underscores."""
    return flag, "--" + flag[2:].replace("-", "_")


@dataclass(frozen=True)
class Checks(Declared):
    framework: str | None = option(None, "NAME", f"Of {', '.join(FRAMEWORKS)}. Default: detected.", read=lower_case)
    reward_tag: str | None = _tag("reward")
    episode_length_tag: str | None = _tag("episode length")
    success_rate_tag: str | None = _tag("success rate")
    throughput_tag: str | None = _tag("throughput")
    check_convergence: bool = option(
        False, "", "Fail unless the reward has converged.", _as_isaac_lab("--check-convergence")
    )
    reward_threshold: float | None = option(
        None, "R", "Check convergence against this reward.", _as_isaac_lab("--reward-threshold")
    )
    thresholds: str | None = option(None, "FILE", "Or against that of an Isaac Lab configs.yaml.")
    mode: str = option("full", "NAME", "The section of that file.")
    task: str | None = option(None, "NAME", "For that file, and for the backends.")
    workflow: str | None = option(None, "NAME", "Likewise. Default: the framework.")
    cv_limit: float = option(Rule.cv_limit, "PERCENT", "The most that the tail may vary.")
    std_limit: float = option(Rule.std_limit, "R", "A tail that varies no more is steady anyway.")
    least_window: int = option(Rule.least_window, "N", "A shorter tail is not judged.")
    check_success: bool = option(
        False, "", "Fail unless the success rate has converged.", _as_isaac_lab("--check-success")
    )
    success_threshold: float | None = option(
        None, "RATE", "Check against this. Default: 0.3.", _as_isaac_lab("--success-threshold")
    )
    success_window: int = option(
        success.WINDOW, "N", "Iterations that must reach it.", _as_isaac_lab("--success-window")
    )
    iterations: int | None = option(None, "N", "Warn unless the success rate has so many.")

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
