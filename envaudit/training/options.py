"""What is checked in a training's log, and what a training benchmark is asked to do."""

import math
import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit.core.codec import to_json
from envaudit.core.errors import require_all, require_one_of
from envaudit.offline.batches.estimators import METHODS, WEIGHTED_METHODS
from envaudit.offline.batches.files import find_files
from envaudit.offline.batches.reader import SAMPLER
from envaudit.offline.batches.writer import LOGDIR
from envaudit.runs.declaring import Declared, json_object, lower_case, lower_case_words, option
from envaudit.runs.scrubbing import storable_words
from envaudit.runs.settings import Settings, agent_patterns, agents_option, gamma_option
from envaudit.training.convergence import SUCCESS_WINDOW, Thresholds, load_thresholds
from envaudit.training.frameworks import FRAMEWORKS
from envaudit.training.in_stack.train import BatchPlan

DAY_SECONDS = 24 * 3600
_read_ppo = json_object("ppo", '{"learning_rate": 0.001}')


def _tag(what: str) -> str | None:
    return option(None, "TAG", f"The tag of the {what}, if not the framework's.")


def _isaac(name: str, default: Any, metavar: str, help: str) -> Any:
    """An option that Isaac Lab's scripts have too. They spell its flag with underscores."""
    return option(default, metavar, help, (f"--{name}", f"--{name.replace('-', '_')}"))


@dataclass(frozen=True)
class Checks(Declared):
    framework: str | None = option(None, "NAME", f"Of {', '.join(FRAMEWORKS)}. Default: detected.", read=lower_case)
    reward_tag: str | None = _tag("reward")
    episode_length_tag: str | None = _tag("episode length")
    success_rate_tag: str | None = _tag("success rate")
    throughput_tag: str | None = _tag("throughput")
    check_convergence: bool = _isaac("check-convergence", False, "", "Fail unless the reward has converged.")
    reward_threshold: float | None = _isaac("reward-threshold", None, "R", "Check convergence against this reward.")
    thresholds: str | None = option(None, "FILE", "Or against that of an Isaac Lab configs.yaml.")
    mode: str = option("full", "NAME", "The section of that file.")
    task: str | None = option(None, "NAME", "For that file, and for the backends.")
    workflow: str | None = option(None, "NAME", "Likewise. Default: the framework.")
    cv_limit: float = option(20.0, "PERCENT", "The most that the tail may vary.")
    std_limit: float = option(0.0, "R", "A tail that varies no more is steady anyway.")
    least_window: int = option(5, "N", "A shorter tail is not judged.")
    check_success: bool = _isaac("check-success", False, "", "Fail unless the success rate has converged.")
    success_threshold: float | None = _isaac("success-threshold", None, "RATE", "Check against this. Default: 0.3.")
    success_window: int = _isaac("success-window", SUCCESS_WINDOW, "N", "Iterations that must reach it.")
    iterations: int | None = option(None, "N", "Warn unless the success rate has so many.")

    def __post_init__(self) -> None:
        if self.framework is not None:
            require_one_of("framework", self.framework, FRAMEWORKS)
        require_all(
            (math.isfinite(self.reward_threshold or 0), "--reward-threshold must be a finite number"),
            (math.isfinite(self.success_threshold or 0), "--success-threshold must be a finite number"),
            (self.cv_limit >= 0 and self.std_limit >= 0, "--cv-limit and --std-limit must be numbers from 0 up"),
            (self.least_window >= 2, "--least-window must be at least 2, as one point has no spread"),
            (self.success_window >= 1, "--success-window must be at least 1"),
            (self.table is None or self.task, "--thresholds needs --task, to look it up"),
        )

    @cached_property
    def table(self) -> Thresholds | None:
        return load_thresholds(Path(self.thresholds).expanduser(), self.mode) if self.thresholds else None

    @property
    def asks_convergence(self) -> bool:
        return self.check_convergence or self.reward_threshold is not None or self.thresholds is not None

    @property
    def asks_success(self) -> bool:
        return self.check_success or self.success_threshold is not None


@dataclass(frozen=True)
class TrainOptions(Settings):
    timeout: float = option(DAY_SECONDS, "SECONDS", "The limit of one seed. Default: a day.")
    seeds: int = option(3, "N", "How many seeds to train from.")
    seed: int = option(0, "N", "The first seed to train from. Default: 0.")
    total_steps: int = option(150_000, "N", "Of one seed's training.")
    ppo: dict[str, Any] = option({}, "JSON", "Arguments of Stable-Baselines3's PPO, and n_envs.", read=_read_ppo)
    command: tuple[str, ...] = ()
    logs: str | None = option(None, "DIR", "Where the command writes, if not to {logdir}.")
    algorithm: str | None = option(
        None, "ppo|pg|bc", "Default: ppo; with --input or --output, policy gradient.", read=lower_case
    )
    inputs: tuple[str, ...] = option(
        (), "DATA[=WEIGHT]", "Batches to learn from; `sampler` is the live environment.", ("--input",)
    )
    output: str | None = option(None, "DIR|logdir", "Keep the batches that were learned from.")
    evaluate: tuple[str, ...] = option((), "A,B", f"Of {', '.join(METHODS)}, as it learns.", read=lower_case_words)
    postprocess: bool = option(False, "", "Replace logged advantages with new ones.")
    agents: tuple[str, ...] = agents_option()
    gamma: float = gamma_option()
    batch_size: int = option(2000, "N", "Steps an iteration of pg or bc.")
    learning_rate: float | None = option(None, "RATE", "Default: 0.01 for pg, 0.003 for bc.")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of("algorithm", self.algorithm or "ppo", ("ppo", "pg", "bc"))
        for method in self.evaluate:
            require_one_of("method", method, METHODS)
        has_data = any(files for files, _ in self.sources)
        needs_data = self.algorithm == "bc" or set(WEIGHTED_METHODS) & set(self.evaluate)
        tuned = (self.inputs, self.output, self.evaluate, self.postprocess, self.agents, self.learning_rate)
        is_tuned = any(tuned) or (self.gamma, self.batch_size) != (TrainOptions.gamma, TrainOptions.batch_size)
        require_all(
            (self.learns_from_batches or not is_tuned, "--input and the options after it are for --algorithm pg or bc"),
            (not (self.learns_from_batches and (self.command or self.ppo)), "pg and bc take no command and no --ppo"),
            (has_data or not needs_data, "bc, is and wis need --input"),
            (0 <= self.gamma <= 1 and self.batch_size >= 1, "--gamma must be from 0 to 1, and --batch-size at least 1"),
            (self.learning_rate is None or 0 < self.learning_rate < 10, "--learning-rate must be above 0 and under 10"),
            (self.runtime != "docker" or self.output in (None, LOGDIR), "in Docker, --output can only be logdir"),
            (len(self.targets) == 1, "train takes one target"),
            (len(self.stack) <= 1 and len(self.kwargs) <= 1, "train takes one --stack and one --kwargs"),
            (1 <= self.seeds <= 1000, "--seeds is their number, from 1 to 1000"),
            (0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647"),
            (self.total_steps >= 1, "--total-steps must be at least 1"),
            (not (self.command and self.ppo), "--ppo is for the built-in trainer; give your command its own options"),
        )

    @property
    def learns_from_batches(self) -> bool:
        return self.algorithm in ("pg", "bc") or (self.algorithm is None and bool(self.inputs or self.output))

    @property
    def plays(self) -> bool:
        """Whether the training may use the live environment's rewards."""
        return "simulation" in self.evaluate or any(files is None and weight for files, weight in self.sources)

    @cached_property
    def sources(self) -> list[tuple[list[Path] | None, float]]:
        """The files of each, or None for the live environment, with its weight. Data without a weight is one source."""
        weighted = [_weighted(text) for text in self.inputs or [SAMPLER]]
        plain = [place for place, weight in weighted if weight is None and place != SAMPLER]
        found = [
            (None if place == SAMPLER else find_files([place]), 1.0 if weight is None else weight)
            for place, weight in weighted
            if weight is not None or place == SAMPLER
        ]
        if plain:
            found.append((find_files(plain), 1.0))
        return found

    @property
    def protocol(self) -> dict[str, Any]:
        seeds = list(range(self.seed, self.seed + self.seeds))
        protocol: dict[str, Any] = {"seeds": seeds, "total_steps": self.total_steps, "ppo": self.ppo}
        protocol["command"] = storable_words(self.command)
        if self.batch_plan is not None:
            protocol["batches"] = to_json(self.batch_plan)
        return protocol

    @property
    def batch_plan(self) -> BatchPlan | None:
        if not self.learns_from_batches:
            return None
        given = {field.name: getattr(self, field.name) for field in fields(BatchPlan)}
        given.update(algorithm=self.algorithm or "pg", agents=agent_patterns(self.agents))
        return BatchPlan(**given)


def _weighted(text: str) -> tuple[str, float | None]:
    place, _, weight = text.rpartition("=")
    try:
        return (place, float(weight)) if place and not os.path.exists(text) else (text, None)
    except ValueError:
        return text, None
