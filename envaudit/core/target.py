"""A target: an environment, how a worker makes it, and what it says of itself."""

from __future__ import annotations

import fnmatch
import os
import re
from dataclasses import dataclass, field
from typing import Any

from envaudit.core.codec import optional

FACTORY = "factory"


@dataclass(frozen=True)
class Target:
    id: str
    """The spelling that the user, or the registry, gave."""
    maker: str
    """FACTORY, or the name of the API in whose registry it is."""
    name: str
    """The id in the registry, or the factory's attribute in `module`."""
    module: str
    """The module that holds the environment's code."""
    group: str = ""
    imports: tuple[str, ...] = ()
    """Modules that register it."""
    folder: str | None = None
    """Where `module` lies, for a factory given as a file."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    max_episode_steps: int | None = None
    registered_by: str = ""
    """A function that registers it, as `module:name`, where an import does not."""
    seed_with: str = ""
    """How the user has it seeded. See `core.seeding`."""
    actions: tuple[str, ...] = ()
    """The texts that the user has it played with."""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def is_glob(spelling: str) -> bool:
    return ":" not in spelling and any(mark in spelling for mark in "*?[")


def matches(name: str, pattern: str) -> bool:
    """A name with brackets is no pattern for itself."""
    return name == pattern or fnmatch.fnmatchcase(name, pattern)


def is_module_name(spelling: str) -> bool:
    return all(part.isidentifier() for part in spelling.split("."))


def factory_file(spelling: str) -> str | None:
    """The file of a `file.py:callable` target."""
    source = spelling.rpartition(":")[0]
    return source if source.endswith(".py") else None


def is_saved_policy(spelling: str) -> bool:
    return spelling.lower().endswith(".npz")


def named_file(spelling: str) -> str | None:
    """The user's file that a target or a policy is in."""
    return spelling if is_saved_policy(spelling) else factory_file(spelling)


def split_version(env_id: str) -> tuple[str, int]:
    """`CartPole-v1` and `classic/chess_v6` as name and version; -1 where there is no version."""
    match = re.fullmatch(r"(.*)[-_]v(\d+)", env_id)
    return (match[1], int(match[2])) if match else (env_id, -1)


def version_span(spelling: str) -> tuple[int, int] | None:
    """Where the number is in `CartPole-v1`, `classic/chess_v6` or `mpe2.simple_v3:parallel_env`."""
    match = None if factory_file(spelling) else re.search(r"(?<=[-_]v)(0|[1-9]\d{0,2})(?=$|:)", spelling)
    return match.span() if match else None


def without_version(spelling: str) -> str:
    span = version_span(spelling)
    return spelling[: span[0] - 2] + spelling[span[1] :] if span else spelling


def module_of_file(file: str) -> tuple[str, str]:
    """The folder to import a file from, and its module's name there: inside its package, for relative imports."""
    folder, name = os.path.split(file)
    module = name[: -len(".py")]
    while os.path.isfile(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        module = f"{package}.{module}"
    return folder, module


@dataclass(frozen=True)
class UpstreamCheck:
    """What the upstream checker said: pass, warnings, fail or timeout; `skipped` where it did not run."""

    status: str = "skipped"
    detail: str = ""
    warnings: int = 0


@dataclass(frozen=True)
class Description:
    api: str = ""
    observation_space: str = ""
    action_space: str = ""
    max_episode_steps: int | None = None
    agents: int | None = None
    package: str = ""
    package_version: str = ""
    licence: str = ""
    licence_sha256: str = ""
    autoreset_mode: str | None = None
    """Of a vector environment."""
    nondeterministic: bool = False
    """It is registered as such."""
    seeding: str = optional("")
    """What comes before the API's own seeded reset, as `--seed-with` spells it."""
