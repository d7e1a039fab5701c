"""The options that every command which runs environments takes."""

import math
import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envaudit.core.errors import UsageError, require_all, require_one_of
from envaudit.core.jobs import Limits
from envaudit.core.secrets import from_home, variable_of
from envaudit.core.seeding import checked_seeding
from envaudit.core.target import is_saved_policy
from envaudit.core.text import assignment, texts_in
from envaudit.runs.declaring import Declared, json_object, lower_case, option
from envaudit.runs.shards import Shard
from envaudit.trajectory.difference import Leniency, checked_field

SUITES = ("all", "standard")
RUNTIMES = ("auto", "docker", "venv")
COUNTERS = ("auto", "valgrind", "none")
EXECUTORS = ("local", "ray")
MAX_BUDGET_SECONDS = 600
MAX_TIMEOUT_SECONDS = 7 * 24 * 3600


def agents_option() -> tuple[str, ...]:
    return option((), "PATTERN=ID", "These agents share a policy id. Default: each has its own.")


def gamma_option() -> float:
    return option(0.99, "G", "The discount.")


def agent_patterns(texts: tuple[str, ...]) -> list[tuple[str, str]]:
    """From the values of `--agents`."""
    patterns = list(map(assignment, texts))
    if not all(map(all, patterns)):
        raise UsageError("give --agents as PATTERN=POLICY, such as 'player_*=shared'")
    return patterns


def _reset_options(value: Any) -> dict[str, Any] | str:
    if isinstance(value, str) and re.fullmatch(r"[^{\[\"']+:[\w.]+", value.strip()):
        return from_home(value.strip())
    options = json_object("reset_options", '{"low": -0.1}')(value)
    if any(map(variable_of, texts_in(options))):
        raise UsageError(
            "reset_options are stored in pins and reproducers, so they take no secret; give it in --kwargs"
        )
    return options


@dataclass(frozen=True)
class Settings(Declared):
    targets: tuple[str, ...] = option(
        (), "[TARGET]...", "A registered id, a glob, a PettingZoo module, module:callable or file.py:callable.", ()
    )
    stack: tuple[str, ...] = option(
        (), "STACK", "A family[@release], requirements, a file of them, a project, git:REV or an interpreter."
    )
    venvs: str | None = option(None, "DIR", "Use the virtual environments DIR/<family> as they are.")
    runtime: str = option("auto", "|".join(RUNTIMES), "Where stacks run.", read=lower_case)
    base: str | None = option(
        None, "IMAGE|local", "What images are built on. Default: ENVAUDIT_BASE, or python:3.11-slim."
    )
    imports: tuple[str, ...] = option((), "MODULE", "A module that registers environments. Repeatable.", ("--import",))
    path: tuple[str, ...] = option((), "DIR", "A folder to import from, beside the current one. Repeatable.")
    kwargs: tuple[dict[str, Any], ...] = option(
        (),
        "JSON",
        "Arguments for each environment. Repeat it to sweep.",
        read=json_object("kwargs", '{"continuous": true}'),
    )
    suite: str = option("all", "|".join(SUITES), "Which of a family's environments.", read=lower_case)
    limit: int = option(0, "N", "Only the first N targets of each stack.")
    timeout: float = option(Limits().timeout_seconds, "SECONDS", "How long one call, such as a step, may take.")
    memory_mb: int = option(Limits().memory_mb, "MB", "The memory limit of a phase.")
    workers: int | None = option(None, "N", "Phases that run at once. Default: one a core.")
    policy: str | None = option(
        None, "POLICY", "module:callable, or a .npz of `train`. Default: legal actions at random."
    )
    reset_options: tuple[dict[str, Any] | str, ...] = option(
        (),
        "JSON",
        "Also play reset(options=...) with these, or with what module:callable(env) returns. Repeatable.",
        read=_reset_options,
    )
    seed_with: str | None = option(
        None,
        "CALL",
        "How it takes a seed, such as 'make(seed=SEED)' or 'env.seed(SEED)'. Default: its API's way.",
        read=checked_seeding,
    )
    actions: tuple[str, ...] = option(
        (), "TEXT", "An action for an environment that takes text. Repeatable. Default: the prompt's.", ("--action",)
    )
    ignore: tuple[str, ...] = option((), "FIELD", "Do not compare this field, such as info.time. Repeatable.")
    tolerance: float = option(0.0, "GAP", "Numbers at most this far apart count as equal.")
    budget: float = option(1.0, "FACTOR", "Scales the counts of further seeds and steps.")
    counter: str | None = option(
        None, "|".join(COUNTERS), "What counts instructions. Default: ENVAUDIT_COUNTER, or auto.", read=lower_case
    )
    executor: str = option("local", "|".join(EXECUTORS), "Where the work is done.", read=lower_case)
    address: str | None = option(None, "HOST:PORT", "Of a Ray cluster, or auto. Default: RAY_ADDRESS, or this machine.")
    shard: str | None = option(None, "I/N", "Only this part of the work, from 1/N to N/N. See `merge`.")
    fresh: bool = option(False, "", "Reuse no verdict of an earlier run.")

    def __post_init__(self) -> None:
        # These are stored with the results, and `~` serves as well as the home folder's path.
        object.__setattr__(self, "policy", self.policy and from_home(self.policy))
        object.__setattr__(self, "path", tuple(map(from_home, self.path)))
        require_one_of("suite", self.suite, SUITES)
        require_one_of("runtime", self.runtime, RUNTIMES)
        require_one_of("executor", self.executor, EXECUTORS)
        require_one_of("counter", self.chosen_counter, COUNTERS)
        Shard.of(self.shard)
        for ignored in self.ignore:
            checked_field(ignored)
        require_all(
            (0 < self.timeout <= MAX_TIMEOUT_SECONDS, f"--timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS}"),
            (self.memory_mb >= 64, "--memory-mb must be at least 64"),
            (self.limit >= 0, "--limit cannot be negative"),
            (self.workers is None or 1 <= self.workers <= 512, "--workers must be from 1 to 512"),
            (not (self.venvs and self.stack), "give --venvs or --stack, not both"),
            (not (self.targets and self.suite != "all"), "give targets or --suite, not both"),
            (0 <= self.tolerance < math.inf, "--tolerance must be a number from 0 up"),
            (0 < self.budget <= MAX_BUDGET_SECONDS, f"--budget must be above 0 and at most {MAX_BUDGET_SECONDS}"),
            (
                all(is_saved_policy(policy) or all(policy.rpartition(":")) for policy in self.all_policies),
                "give --policy as module:callable, file.py:callable, or a .npz file of `envaudit train`",
            ),
            (all(target.strip() for target in self.targets), "a target is empty"),
            (self.address is None or self.executor == "ray", "--address is for --executor ray"),
        )

    @property
    def all_policies(self) -> list[str]:
        return [] if self.policy is None else [self.policy]

    @property
    def all_callables(self) -> list[str]:
        """The user's code that is named beside the targets."""
        return [*self.all_policies, *(given for given in self.reset_options if isinstance(given, str))]

    @property
    def is_fresh(self) -> bool:
        return self.fresh or os.environ.get("ENVAUDIT_FRESH", "") not in ("", "0")

    @property
    def chosen_counter(self) -> str:
        return self.counter or os.environ.get("ENVAUDIT_COUNTER", "").strip().lower() or "auto"

    @property
    def limits(self) -> Limits:
        return Limits(self.timeout, self.memory_mb)

    @cached_property
    def leniency(self) -> Leniency:
        return Leniency(tuple(map(checked_field, self.ignore)), self.tolerance)
