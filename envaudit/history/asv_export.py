"""Writes histories as asv's result files (format 2)."""

import ast
import json
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.core.text import slug
from envaudit.history.asv_benchmarks import (
    ENTRIES,
    FAILURES,
    RETURN_ENTRY,
    VERSION,
    Entry,
    Values,
    parameter,
    values_of,
)
from envaudit.history.asv_project import BENCHMARKS, EXPORT_FILES, PROJECTS, seconds_of, write_config, write_repository
from envaudit.history.results import History
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import PUBLISHED
from envaudit.stacks.cache import turn
from envaudit.stacks.git import find_revision
from envaudit.stacks.spec import Family, shipped_families

_STATISTICS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
_COLUMNS = ("result", "params", "version", *(f"stats_{name}" for name in _STATISTICS), "samples")

Parameters = dict[Entry, list[str]]
"""The environments of each entry that has any."""


def export(histories: Sequence[History], family: Family | None = None) -> Path:
    """The histories have one name. Returns the path of the config."""
    name = histories[0].meta["name"]
    histories = [history for history in histories if _has_its_commits(history)] or histories
    folder = PROJECTS / slug(name)
    # `asv run` writes the list of benchmarks too, and its entries are carried on.
    with turn(f"asv-{slug(name)}"), claim(folder, EXPORT_FILES, continued=[BENCHMARKS]) as held:
        releases = [release for history in histories for release in history.installed]
        targets = {target_id for release in releases for target_id in release.ids}
        trainings = (history.trainings(release) for history in histories for release in history.installed)
        trained = {run.id for runs in trainings for run in runs if not run.trainer}
        options = {**histories[-1].meta["terms"], "targets": sorted(targets), "train": sorted(trained)}
        if histories[0].meta["lead"]:
            commits = write_repository(folder / "repository", name, family or shipped_families().get(name), releases)
            config = write_config(folder, name, options, None)
        else:
            commits = {release.name: str(release.commit) for release in releases}
            head = find_revision("HEAD", Path.cwd())
            tips = [find_revision(str(history.installed[-1].commit), Path.cwd()).commit for history in histories]
            branches = dict.fromkeys("HEAD" if tip in head.lineage() else tip[:10] for tip in tips)
            config = write_config(folder, name, options, head, list(branches))
        values = list(map(values_of, histories))
        measured = _known(folder / BENCHMARKS).union(*(found for by_key in values for found in by_key.values()))
        parameters: Parameters = {}
        for entry in (*ENTRIES.values(), RETURN_ENTRY):
            if environments := sorted(environment for of, environment in measured if of == entry.name):
                parameters[entry] = environments
        held.write(BENCHMARKS, _json(_benchmarks(parameters)))
        for history, found in zip(histories, values, strict=True):
            _write_machine(history, found, parameters, commits, held)
    return config


def _has_its_commits(history: History) -> bool:
    """A branch that was rewritten or deleted must not cost the other histories their export."""
    commit = history.installed[-1].commit
    return commit is None or replace(find_revision("HEAD", Path.cwd()), commit=commit).has(commit)


def _write_machine(
    history: History, values: dict[str, Values], parameters: Parameters, commits: dict[str, str], held: Claim
) -> None:
    about = history.meta["machine"]  # on which it began; later times are joined to those
    machine = f"{slug(about['cpu'])[:30]}-{about['cores']}-cores"
    runtime, place = slug(history.meta["runtime"]), history.folder.resolve()
    # To asv, a further history of that name is another environment.
    if PUBLISHED in place.parts[-4:]:
        runtime += f"-{PUBLISHED}"
    elif place.name != slug(history.meta["name"]):
        runtime += f"-{slug(place.name)}"
    files = {f"results/{machine}/machine.json": _json({"version": 1, "machine": machine})}
    for release in history.installed:
        file = {
            "version": 2,
            "commit_hash": commits[release.name],
            "date": seconds_of(release) * 1000,
            "env_name": f"envaudit-{runtime}",
            "python": runtime,
            "requirements": {},
            "params": {"machine": machine, "python": runtime},
            "result_columns": _COLUMNS,
            "results": _results(values[release.key], parameters),
        }
        files[f"results/{machine}/{commits[release.name][:8]}-envaudit-{runtime}.json"] = _json(file)
    for name, text in files.items():
        if not (held.owns(name) and (held.folder / name).read_text() == text):
            held.write(name, text)
    earlier = (str(path.relative_to(held.folder)) for path in held.folder.glob(f"results/*/*-envaudit-{runtime}.json"))
    held.remove(*(name for name in earlier if name not in files))
    for folder in held.folder.glob("results/*/"):
        if os.listdir(folder) == ["machine.json"]:
            held.remove(f"results/{folder.name}")


def _known(file: Path) -> set[tuple[str, str]]:
    """The entries and environments of an `asv run`. asv publishes only those that its list of benchmarks names."""
    try:
        benchmarks = json.loads(file.read_bytes())
        found = ((name, benchmarks.get(entry.full_name)) for name, entry in ENTRIES.items())
        known = {(name, ast.literal_eval(text)) for name, about in found if about for text in about["params"][0]}
        return {(name, environment) for name, environment in known if _is_publishable(environment)}
    except (OSError, ValueError, LookupError, TypeError, SyntaxError, AttributeError):
        return set()


def _is_publishable(environment: str) -> bool:
    """envaudit 0.1 put secret arguments into the names."""
    target_id, brace, rest = environment.partition(" {")
    return parameter(target_id, json.loads(brace + rest) if brace else {}) == environment


def _benchmarks(parameters: Parameters) -> dict[str, Any]:
    benchmarks = {
        entry.full_name: {
            "name": entry.full_name,
            "pretty_name": entry.title,
            "code": entry.line,
            "type": "track",
            "unit": entry.unit,
            "version": VERSION,
            "params": [list(map(repr, environments))],
            "param_names": ["environment"],
        }
        for entry, environments in parameters.items()
    }
    return {**benchmarks, "version": 2}


def _results(values: Values, parameters: Parameters) -> dict[str, Any]:
    results = {}
    for entry, environments in parameters.items():
        samples = [values.get((entry.name, environment), ()) for environment in environments]
        found = list(map(_summary, samples))
        statistics = [[stats and stats[name] for _, stats in found] for name in _STATISTICS]
        kept = [list(taken) if len(taken) > 1 else None for taken in samples]
        row = [[value for value, _ in found], [list(map(repr, environments))], VERSION]
        results[entry.full_name] = row if entry.unit == FAILURES else [*row, *statistics, kept]
    return results


def _summary(samples: Sequence[float]) -> tuple[float, dict[str, float] | None]:
    """The result and its statistics. NaN is asv's word for skipped; null would be a failure."""
    from asv_runner.statistics import compute_stats

    if len(samples) > 1:
        return compute_stats(list(samples), 1)  # type: ignore[no-any-return]
    return samples[0] if samples else math.nan, None


def _json(data: dict[str, Any]) -> str:
    return json.dumps(data, separators=(",", ":"))
