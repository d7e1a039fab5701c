"""What a training benchmark is asked to do, and in which stack."""

import fnmatch
import os
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError, require_one_of
from envaudit.offline.batches.estimators import METHODS, WEIGHTED_METHODS
from envaudit.offline.batches.files import find_files
from envaudit.offline.batches.reader import SAMPLER
from envaudit.offline.batches.writer import LOGDIR
from envaudit.runs.declaring import json_object, lower_case, lower_case_words, option
from envaudit.runs.plan import list_stacks, require_found
from envaudit.runs.scrubbing import storable_words
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings, agent_patterns, agents_option, gamma_option
from envaudit.stacks.families import shipped_families
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, parse_stack
from envaudit.training.in_stack.train import BatchPlan

DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class TrainOptions(Settings):
    timeout: float = option(DAY_SECONDS, "SECONDS", "The limit of one seed. Default: a day.")
    seeds: int = option(3, "N", "How many seeds to train from.")
    seed: int = option(0, "N", "The first seed to train from. Default: 0.")
    total_steps: int = option(150_000, "N", "Of one seed's training.")
    ppo: dict[str, Any] = option(
        {},
        "JSON",
        "Arguments of Stable-Baselines3's PPO, and n_envs.",
        read=json_object("ppo", '{"learning_rate": 0.001}'),
    )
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
        tuned = (self.inputs, self.output, self.evaluate, self.postprocess, self.agents, self.learning_rate)
        is_tuned = any(tuned) or (self.gamma, self.batch_size) != (TrainOptions.gamma, TrainOptions.batch_size)
        for holds, problem in (
            (self.learns_from_batches or not is_tuned, "--input and the options after it are for --algorithm pg or bc"),
            (not (self.learns_from_batches and (self.command or self.ppo)), "pg and bc take no command and no --ppo"),
            (
                has_data or not (self.algorithm == "bc" or set(WEIGHTED_METHODS) & set(self.evaluate)),
                "bc, is and wis need --input",
            ),
            (0 <= self.gamma <= 1 and self.batch_size >= 1, "--gamma must be from 0 to 1, and --batch-size at least 1"),
            (self.learning_rate is None or 0 < self.learning_rate < 10, "--learning-rate must be above 0 and under 10"),
            (self.runtime != "docker" or self.output in (None, LOGDIR), "in Docker, --output can only be logdir"),
            (len(self.targets) == 1, "train takes one target"),
            (len(self.stack) <= 1 and len(self.kwargs) <= 1, "train takes one --stack and one --kwargs"),
            (1 <= self.seeds <= 1000, "--seeds is their number, from 1 to 1000"),
            (0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647"),
            (self.total_steps >= 1, "--total-steps must be at least 1"),
            (not (self.command and self.ppo), "--ppo is for the built-in trainer; give your command its own options"),
        ):
            if not holds:
                raise UsageError(problem)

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
        return [*found, *([(find_files(plain), 1.0)] if plain else [])]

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
        return BatchPlan(
            self.algorithm or "pg",
            agent_patterns(self.agents),
            self.inputs,
            self.evaluate,
            self.postprocess,
            self.gamma,
            self.batch_size,
            self.learning_rate,
        )


def _weighted(text: str) -> tuple[str, float | None]:
    place, _, weight = text.rpartition("=")
    try:
        return (place, float(weight)) if place and not os.path.exists(text) else (text, None)
    except ValueError:
        return text, None


def choose_stack(options: TrainOptions, say: Say) -> StackSpec:
    """Before torch is added. An interpreter is taken only if it can train as it is."""
    if options.stack:
        return parse_stack(options.stack[0])
    with closing(Session(options, say)) as session:
        plan = list_stacks(session, list(options.targets))
    require_found(plan, list(options.targets))
    (target,) = options.targets
    listing = next(each for each in plan.listings if each.found.get(target))
    needed = "torch" if options.learns_from_batches else "stable-baselines3"
    if listing.stack.spec.interpreter is None or options.command or needed in listing.packages:
        return listing.stack.spec
    owners = (name for name, family in shipped_families().items() if fnmatch.filter(family.known_ids(), target))
    name = next(owners, "core")
    say(f"This interpreter does not have {needed}; using the family {name}")
    return parse_stack(name)


def in_chosen_runtime(options: TrainOptions) -> TrainOptions:
    """An image with torch takes minutes and gigabytes, so Docker is used only when it is asked for."""
    return replace(options, runtime="venv") if options.runtime == "auto" else options
