"""The options that every command which runs environments takes."""

import math
import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from envaudit.core.errors import UsageError, require_one_of
from envaudit.core.jobs import Limits
from envaudit.core.target import is_saved_policy
from envaudit.core.text import assignment
from envaudit.running.shards import Shard
from envaudit.trajectory.leniency import Leniency, checked_field

PHASES = ("probe", "check", "gen", "replay", "reuse", "siblings", "aliasing", "notes", "perf")
SUITES = ("all", "standard")
RUNTIMES = ("auto", "docker", "venv")
EXECUTORS = ("local", "ray")
MAX_BUDGET_SECONDS = 600
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600


def agent_patterns(texts: tuple[str, ...]) -> list[tuple[str, str]]:
    """From the values of `--agents`."""
    patterns = list(map(assignment, texts))
    if not all(map(all, patterns)):
        raise UsageError("give --agents as PATTERN=POLICY, such as 'player_*=shared'")
    return patterns


@dataclass(frozen=True)
class Settings:
    """The fields are named as in a config file."""

    targets: tuple[str, ...] = ()
    stack: tuple[str, ...] = ()
    venvs: str | None = None
    runtime: str = "auto"
    base: str | None = None
    imports: tuple[str, ...] = ()
    path: tuple[str, ...] = ()
    kwargs: tuple[dict[str, Any], ...] = field(default_factory=tuple)
    """Each target is taken once with each of these."""
    suite: str = "all"
    limit: int = 0
    phases: tuple[str, ...] = PHASES
    timeout: float = Limits().timeout_seconds
    memory_mb: int = Limits().memory_mb
    workers: int | None = None
    policy: str | None = None
    ignore: tuple[str, ...] = ()
    tolerance: float = 0.0
    budget: float = 1.0
    """Scales the time that one environment gets for work that has no natural end."""
    executor: str = "local"
    address: str | None = None
    shard: str | None = None
    fresh: bool = False
    """No verdict of an earlier run is reused."""

    def __post_init__(self) -> None:
        for phase in self.phases:
            require_one_of("phase", phase, ("list", *PHASES))
        require_one_of("suite", self.suite, SUITES)
        require_one_of("runtime", self.runtime, RUNTIMES)
        require_one_of("executor", self.executor, EXECUTORS)
        Shard.of(self.shard)
        for ignored in self.ignore:
            checked_field(ignored)
        for holds, problem in (
            (set(self.phases) & set(PHASES), f"--phases names no phase to run; the phases are {', '.join(PHASES)}"),
            (0 < self.timeout <= MAX_TIMEOUT_SECONDS, f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS}"),
            (self.memory_mb >= 64, "--memory-mb must be at least 64"),
            (self.limit >= 0, "--limit cannot be negative"),
            (self.workers is None or 1 <= self.workers <= 512, "--workers must be from 1 to 512"),
            (not (self.venvs and self.stack), "give --venvs or --stack, not both"),
            (not (self.targets and self.suite != "all"), "give targets or --suite, not both"),
            (0 <= self.tolerance < math.inf, "--tolerance must be a number from 0 up"),
            (0 < self.budget <= MAX_BUDGET_SECONDS, f"--budget must be above 0 and at most {MAX_BUDGET_SECONDS}"),
            (
                all(is_saved_policy(each) or all(each.rpartition(":")) for each in self.all_policies),
                "give --policy as module:callable, file.py:callable, or a .npz file of `envaudit train`",
            ),
            (all(target.strip() for target in self.targets), "a target is empty"),
            (self.address is None or self.executor == "ray", "--address is for --executor ray"),
        ):
            if not holds:
                raise UsageError(problem)

    @property
    def all_policies(self) -> list[str]:
        return [] if self.policy is None else [self.policy]

    @property
    def is_fresh(self) -> bool:
        return self.fresh or os.environ.get("ENVAUDIT_FRESH", "") not in ("", "0")

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory_mb)

    @cached_property
    def leniency(self) -> Leniency:
        return Leniency(tuple(map(checked_field, self.ignore)), self.tolerance)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        """Keys that belong to other commands are passed over."""
        given = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        values: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
        return cls(**values)
