"""What a training benchmark is asked to do, and in which stack."""

import fnmatch
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from envaudit.core.errors import UsageError
from envaudit.running.plan import list_stacks, require_found
from envaudit.running.session import Session
from envaudit.running.settings import Settings
from envaudit.stacks.families import shipped_families
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, parse_stack

DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class TrainOptions(Settings):
    timeout: float = DAY_SECONDS
    seeds: int = 3
    seed: int = 0
    """The first."""
    total_steps: int = 150_000
    ppo: dict[str, Any] = field(default_factory=dict)
    command: tuple[str, ...] = ()
    logs: str | None = None
    """Where the command writes, if it cannot be told to write to `{logdir}`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for holds, problem in (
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
    def protocol(self) -> dict[str, Any]:
        seeds = list(range(self.seed, self.seed + self.seeds))
        return {"seeds": seeds, "total_steps": self.total_steps, "ppo": self.ppo, "command": list(self.command)}


def choose_stack(options: TrainOptions, say: Say) -> StackSpec:
    """Before torch is added. An interpreter is taken only if it can train as it is."""
    if options.stack:
        return parse_stack(options.stack[0])
    with closing(Session(options, say)) as session:
        plan = list_stacks(session, list(options.targets))
    require_found(plan, list(options.targets))
    (target,) = options.targets
    listing = next(each for each in plan.listings if each.found.get(target))
    if listing.stack.spec.interpreter is None or options.command or "stable-baselines3" in listing.packages:
        return listing.stack.spec
    owners = (name for name, family in shipped_families().items() if fnmatch.filter(family.known_ids(), target))
    name = next(owners, "core")
    say(f"This interpreter does not have stable-baselines3; using the family {name}")
    return parse_stack(name)


def in_chosen_runtime(options: TrainOptions) -> TrainOptions:
    """An image with torch takes minutes and gigabytes, so Docker is used only when it is asked for."""
    return replace(options, runtime="venv") if options.runtime == "auto" else options
