"""A target: an environment, and how a worker makes it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any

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

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def is_glob(spelling: str) -> bool:
    return ":" not in spelling and any(mark in spelling for mark in "*?[")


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
