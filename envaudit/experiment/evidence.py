"""Reads rows of evidence, in our schema or in that of SimpleVLA-RL's instrumented validation."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envaudit.core.files import as_text, reading
from envaudit.core.secrets import scrubbed
from envaudit.core.text import one_line
from envaudit.hooks.evidence import MOST_LINE_BYTES, SCHEMA

_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("arm", "phase", "task"), (str,)),
    **dict.fromkeys(("seed", "trial"), (int,)),
    **dict.fromkeys(("run", "commit", "patch", "error"), (str, type(None))),
    **dict.fromkeys(("actions", "chunk_length", "action_width"), (int, type(None))),
    "success": (bool, type(None)),
    "return": (int, float, type(None)),
}
_LARGEST_RETURN = 1e150
"""Its square must be finite."""


class Key(NamedTuple):
    """Rows of different arms with one key are a pair."""

    task: str
    seed: int
    trial: int

    def __str__(self) -> str:
        return f"seed {self.seed}" + f", trial {self.trial}" * bool(self.trial) + f" of {self.task}" * bool(self.task)


@dataclass(frozen=True)
class Episode:
    place: str
    """Its file and line."""
    arm: str
    phase: str
    key: Key
    success: bool | None
    total: float | None
    actions: int | None
    error: str | None
    source: dict[str, Any]
    """What must be the same in all rows of an arm."""
    is_cut: bool
    """By the most steps that our rollout may take."""
    unseen_key: str | None
    """A `success_key` that no info of the episode had."""


def read_evidence(path: Path, phase: str | None = None, title: str | None = None) -> Iterator[Episode | str]:
    """The rows of that phase, or all. A string names a line that cannot be used, and says why."""
    with reading(path), as_text(path.open("rb"), errors="surrogateescape") as lines:
        for number, line in enumerate(iter(partial(lines.readline, MOST_LINE_BYTES + 1), ""), 1):
            place = f"{title or path.name} line {number}"
            if len(line) > MOST_LINE_BYTES:
                yield f"{place} is longer than the limit of {MOST_LINE_BYTES >> 20} MB"
                return
            if line.strip():
                try:
                    row = _of_our_schema(json.loads(line))
                    if phase in (None, row.get("phase")):
                        yield _episode(place, row)
                except (json.JSONDecodeError, RecursionError):
                    yield f"{place} is cut, or is not JSON: {one_line(line, 60)}"
                except ValueError as error:
                    yield f"{place} {error}"


def _of_our_schema(row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise ValueError("is not a JSON object")
    if "schema" not in row and row.get("schema_version") == 1:
        return _translated(row)
    if row.get("schema") != SCHEMA:
        raise ValueError(
            f"has schema {one_line(repr(row.get('schema', row.get('schema_version'))), 20)}; we read {SCHEMA}"
        )
    return row


def _episode(place: str, row: dict[str, Any]) -> Episode:
    for name, types in _TYPES.items():
        if type(value := row.get(name)) not in types:
            raise ValueError(
                f"has no {name}, so it cannot be paired"
                if value is None
                else f"has the {name} {one_line(repr(value), 40)}"
            )
    total = row.get("return")
    if total is not None and not (abs(total) < _LARGEST_RETURN and math.isfinite(total)):
        raise ValueError(f"has the return {one_line(total, 40)}")
    source = {name: row.get(name) for name in ("run", "commit", "patch", "chunk_length")}
    outcome = (
        row.get("success"),
        None if total is None else float(total),
        row.get("actions"),
        scrubbed(row.get("error") or "") or None,
    )
    extra = row["extra"] if isinstance(row.get("extra"), dict) else {}
    limits = extra.get("cut") is True, str(extra["unseen_key"]) if extra.get("unseen_key") else None
    key = Key(row["task"], row["seed"], row["trial"])
    return Episode(place, row["arm"], row["phase"], key, *outcome, source, *limits)


def _translated(row: dict[str, Any]) -> dict[str, Any]:
    """That schema writes -1 for a seed or trial that it lacks, and 0 for such a count. It has no return."""
    tasks = dict.fromkeys(str(row[name]) for name in ("task", "data_source") if row.get(name) is not None)
    seed, trial = (None if row.get(name) == -1 else row.get(name) for name in ("trial_seed", "trial_id"))
    return {
        "arm": row.get("arm"),
        "phase": row.get("source", ""),
        "task": "/".join(tasks),
        "seed": seed,
        "trial": trial,
        "commit": row.get("upstream_commit"),
        "success": row.get("success"),
        "actions": row.get("finish_action_steps") or None,
        "chunk_length": row.get("action_chunk_length"),
        "action_width": row.get("action_dimension"),
    }
