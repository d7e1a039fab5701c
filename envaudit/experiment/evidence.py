"""Reads rows of evidence, and holds them against each other and against their plan.

Rows are in our schema, or in that of SimpleVLA-RL's instrumented validation. Nothing is analysed until every row has
its partners.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envaudit.core.errors import DataError, UsageError, require_one_of
from envaudit.core.files import as_text, reading
from envaudit.core.secrets import scrubbed
from envaudit.core.text import counted, one_line
from envaudit.experiment.results import Plan, Source
from envaudit.hooks import MOST_LINE_BYTES, SCHEMA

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
_LISTED = 20


class Key(NamedTuple):
    """Rows of different arms with one key are a pair."""

    task: str
    seed: int
    trial: int

    def __str__(self) -> str:
        trial = f", trial {self.trial}" if self.trial else ""
        task = f" of {self.task}" if self.task else ""
        return f"seed {self.seed}{trial}{task}"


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
    run: str | None
    source: Source
    is_cut: bool
    """By the most steps that our rollout may take."""
    unseen_key: str | None
    """A `success_key` that no info of the episode had."""


Arms = dict[str, dict[Key, Episode]]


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
                    row = _of_our_schema(json.loads(line.removeprefix("\ufeff")))  # joined files have one each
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
        found = row.get("schema", row.get("schema_version"))
        raise ValueError(f"has schema {one_line(repr(found), 20)}; we read {SCHEMA}")
    return row


def _episode(place: str, row: dict[str, Any]) -> Episode:
    for name, types in _TYPES.items():
        if type(value := row.get(name)) not in types:
            if value is None:
                raise ValueError(f"has no {name}, so it cannot be paired")
            raise ValueError(f"has the {name} {one_line(repr(value), 40)}")
    total = row.get("return")
    if total is not None and not (abs(total) < _LARGEST_RETURN and math.isfinite(total)):
        raise ValueError(f"has the return {one_line(total, 40)}")
    extra = row["extra"] if isinstance(row.get("extra"), dict) else {}
    return Episode(
        place=place,
        arm=row["arm"],
        phase=row["phase"],
        key=Key(row["task"], row["seed"], row["trial"]),
        success=row.get("success"),
        total=None if total is None else float(total),
        actions=row.get("actions"),
        error=scrubbed(row.get("error") or "") or None,
        run=row.get("run"),
        source=Source(row.get("commit"), row.get("patch"), row.get("chunk_length")),
        is_cut=extra.get("cut") is True,
        unseen_key=str(extra["unseen_key"]) if extra.get("unseen_key") else None,
    )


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


def read_paired(files: Sequence[Path], plan: Plan | None, phase: str | None) -> tuple[Arms, str]:
    """The episodes of each arm, and their phase. Raises with each fault by name."""
    read = [row for file in files for row in read_evidence(file, phase, str(file) if len(files) > 1 else None)]
    problems = [row for row in read if isinstance(row, str)]
    episodes = [row for row in read if not isinstance(row, str)]
    phases = list(dict.fromkeys(episode.phase for episode in episodes))
    if phase is None and len(phases) > 1:
        raise UsageError(f"the evidence has the phases {', '.join(phases[:_LISTED])}; choose one with --phase")
    if phase is not None and not phases:
        found = {row.phase: None for file in files for row in read_evidence(file) if not isinstance(row, str)}
        require_one_of("phase", phase, found or [phase])
    phase = next(iter(phases), "") if phase is None else phase
    arms: Arms = {arm.name: {} for arm in plan.arms} if plan else {}
    for episode in episodes:
        first = arms.setdefault(episode.arm, {}).setdefault(episode.key, episode)
        if first is not episode:
            problems.append(f"duplicate: the arm {episode.arm} has {episode.key} in {first.place} and {episode.place}")
    problems += [*(_against_plan(arms, plan) if plan else ()), *_unpaired(arms), *_mixed(arms)]
    if not problems and len(arms) < 2:
        problems.append(f"it has {counted(len(arms), 'arm')}, and a comparison needs two")
    if problems:
        more = [f"and {len(problems) - _LISTED:,} more"] if len(problems) > _LISTED else []
        raise DataError("\n  ".join(["the evidence is refused:", *map(one_line, problems[:_LISTED]), *more]))
    return arms, phase


def _against_plan(arms: Arms, plan: Plan) -> Iterator[str]:
    planned, seeds = {arm.name: arm for arm in plan.arms}, set(plan.seeds)
    for name, episodes in arms.items():
        if name not in planned:
            yield f"unplanned: {next(iter(episodes.values())).place} is of the arm {name}"
            continue
        if lacking := sorted(seeds - {key.seed for key in episodes}):
            yield f"missing: the arm {name} has no row for seed {_some(lacking)}"
        yield from (f"unplanned: {row.place} has {key}" for key, row in episodes.items() if key.seed not in seeds)
        for field, wanted in {"run": plan.run, **vars(planned[name].source)}.items():
            for value, place in _first_places(episodes, field).items():
                if wanted is not None and value != wanted:
                    yield f"{place} has the {field} {value}, but the arm {name} was run with {wanted}"
                    break


def _unpaired(arms: Arms) -> Iterator[str]:
    everywhere = {key: episode for episodes in reversed(arms.values()) for key, episode in episodes.items()}
    for name, episodes in arms.items():
        for key in sorted(everywhere.keys() - episodes.keys()):
            yield f"unpaired: {key} is in the arm {everywhere[key].arm} ({everywhere[key].place}), but not in {name}"


def _mixed(arms: Arms) -> Iterator[str]:
    for name, episodes in arms.items():
        for field in ("commit", "patch", "chunk_length"):
            if len(found := _first_places(episodes, field)) > 1:
                values = _some(f"{value} ({place})" for value, place in found.items())
                yield f"mixed: the arm {name} has the {field} {values}"
        whole = [episode for episode in episodes.values() if not episode.error]
        for field, words in (("success", "success"), ("total", "return")):
            lacking = [episode.place for episode in whole if getattr(episode, field) is None]
            if 0 < len(lacking) < len(whole):
                yield f"missing: the arm {name} has no {words} in {_some(lacking)}"


def _first_places(episodes: dict[Key, Episode], field: str) -> dict[object, str]:
    """Each value of `run` or of a field of the source, with the first row that has it."""
    places: dict[object, str] = {}
    for episode in episodes.values():
        value = episode.run if field == "run" else getattr(episode.source, field)
        if value is not None or field != "chunk_length":  # a row need not give its chunk length
            places.setdefault(value, episode.place)
    return places


def _some(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return ", ".join(words[:8]) + (f" and {len(words) - 8:,} more" if len(words) > 8 else "")
