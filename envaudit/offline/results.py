"""What the `data` commands find. `to_json` of each is what `--json` prints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envaudit.offline.batches.estimators import Estimate
from envaudit.offline.batches.reader import Problem
from envaudit.offline.in_stack.convert import Converted

SCHEMA = 1


class _Versioned:
    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"schema": SCHEMA, **fields}


@dataclass(frozen=True)
class Missing:
    missing: str
    """Why there is no figure."""


@dataclass
class Tally:
    steps: int = 0
    episodes: int = 0
    reward_sum: float | None = 0.0


@dataclass(frozen=True)
class Contents(_Versioned):
    steps: int
    episodes: int
    reward_sum: float | None
    skipped_lines: int
    skipped_columns: int
    files: int
    lines: int
    unfinished_episodes: int
    seeded_episodes: int
    ends: dict[str, int]
    returns: dict[str, float] | Missing
    policies: dict[str, Tally]
    agents: dict[str, Tally]
    columns: dict[str, str]
    problems: list[Problem]
    about: dict[str, Any]


@dataclass(frozen=True)
class Evaluation(_Versioned):
    gamma: float
    estimates: dict[str, Estimate | Missing]
    notes: list[str]


@dataclass(frozen=True)
class Conversion:
    format: str
    path: Path
    counts: Converted

    def to_stored(self, fields: dict[str, Any]) -> dict[str, Any]:
        counts = {name: value for name, value in fields.pop("counts").items() if name != "about"}
        return {"schema": SCHEMA, **fields, **counts}
