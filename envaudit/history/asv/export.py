"""Writes histories as asv's result files (format 2), and has asv publish them."""

import json
import math
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envaudit.core.errors import StoreError
from envaudit.core.text import clean, slug
from envaudit.history.asv.catalogue import ENTRIES, FAILURES, MODULE, VERSION, failures_of
from envaudit.history.asv.config import PROJECTS, write_config
from envaudit.history.asv.repository import seconds_of, write_repository
from envaudit.stacks.cache import turn
from envaudit.stacks.families import Family, shipped_families
from envaudit.stacks.git import find_revision
from envaudit.store.files import write_atomically, writing
from envaudit.store.history import History, Release
from envaudit.store.machine import machine_name

_STATISTICS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
_COLUMNS = ("result", "params", "version", *(f"stats_{name}" for name in _STATISTICS), "samples")


@dataclass
class _File:
    """The results of one release, on one machine, in one runtime."""

    release: Release
    values: dict[tuple[str, str], Sequence[float]] = field(default_factory=dict)
    """By entry and environment."""


def parameter(target_id: str, kwargs: dict[str, Any]) -> str:
    return f"{target_id} {json.dumps(kwargs, sort_keys=True)}" if kwargs else target_id


def export(histories: Sequence[History], family: Family | None = None) -> Path:
    """The histories have one name; each machine keeps its own series. Returns the path of the config."""
    name = histories[0].meta["name"]
    folder = PROJECTS / slug(name)
    with turn(f"asv-{slug(name)}"):
        releases = [release for history in histories for release in history.installed]
        options = {**histories[-1].meta["terms"], "targets": sorted({each for r in releases for each in r.ids})}
        if histories[0].meta["lead"]:
            commits = write_repository(folder / "repository", name, family or shipped_families().get(name), releases)
            config = write_config(folder, name, options, None)
        else:
            commits = {release.name: str(release.commit) for release in releases}
            here = find_revision(str(releases[-1].commit), Path.cwd())
            config = write_config(folder, name, options, here.repository, here.prefix)
        files = _gathered(histories)
        parameters = sorted({environment for file in files.values() for _, environment in file.values})
        _write_benchmarks(folder / "results", parameters)
        for machine in {machine for machine, _, _ in files}:
            shutil.rmtree(folder / "results" / machine, ignore_errors=True)
            _write(folder / "results" / machine / "machine.json", {"version": 1, "machine": machine})
        for (machine, runtime, version), file in files.items():
            path = folder / "results" / machine / f"{commits[version][:8]}-envaudit-{runtime}.json"
            _write(path, _results(file, machine, runtime, commits[version], parameters))
    return config


def _gathered(histories: Sequence[History]) -> dict[tuple[str, str, str], _File]:
    files: dict[tuple[str, str, str], _File] = {}
    for history in histories:
        timings = defaultdict(list)
        for timing in history.timings:
            timings[timing.release].append(timing)
        for release in history.installed:
            key = (machine_name(history.meta["machine"]), slug(history.meta["runtime"]), release.name)
            values, audit = files.setdefault(key, _File(release)).values, history.audit(release)
            for row in audit.rows if audit else ():
                for entry in ENTRIES.values():
                    if entry.unit == FAILURES and (count := failures_of(row, entry.name)) is not None:
                        values[entry.name, parameter(row.id, row.kwargs)] = [count]
            for timing in timings[release.key]:  # its first batch; later ones only anchor a new neighbour
                for name, measurement in timing.measurements.items():
                    if measurement.samples:
                        values.setdefault((name, parameter(timing.id, timing.kwargs)), measurement.samples)
    return files


def _write_benchmarks(folder: Path, parameters: list[str]) -> None:
    benchmarks = {
        f"{MODULE}.{entry.function}": {
            "name": f"{MODULE}.{entry.function}",
            "pretty_name": entry.title,
            "code": entry.line,
            "type": "track",
            "unit": entry.unit,
            "version": VERSION,
            "params": [list(map(repr, parameters))],
            "param_names": ["environment"],
        }
        for entry in ENTRIES.values()
    }
    _write(folder / "benchmarks.json", {**benchmarks, "version": 2})


def _results(file: _File, machine: str, runtime: str, commit: str, parameters: list[str]) -> dict[str, Any]:
    from asv_runner.statistics import compute_stats

    results = {}
    for entry in ENTRIES.values():
        samples = [file.values.get((entry.name, environment), ()) for environment in parameters]
        # NaN is asv's word for skipped; null would be a failure.
        found = [
            compute_stats(list(each), 1) if len(each) > 1 else (each[0] if each else math.nan, None) for each in samples
        ]
        statistics = [[stats and stats[name] for _, stats in found] for name in _STATISTICS]
        kept = [list(each) if len(each) > 1 else None for each in samples]
        row = [[value for value, _ in found], [list(map(repr, parameters))], VERSION]
        results[f"{MODULE}.{entry.function}"] = row if entry.unit == FAILURES else [*row, *statistics, kept]
    return {
        "version": 2,
        "commit_hash": commit,
        "date": seconds_of(file.release) * 1000,
        "env_name": f"envaudit-{runtime}",
        "python": runtime,
        "requirements": {},
        "params": {"machine": machine, "python": runtime},
        "result_columns": _COLUMNS,
        "results": results,
    }


def _write(path: Path, data: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(data, separators=(",", ":")))


def publish(config: Path, out: Path) -> None:
    """asv empties `out` first."""
    command = [sys.executable, "-m", "asv", "publish", "--no-pull", "--config", str(config.absolute())]
    with writing(out), turn(f"asv-{config.parent.name}"):
        done = subprocess.run(
            [*command, "--html-dir", str(out.absolute())],
            capture_output=True,
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
        )
    if done.returncode:
        raise StoreError(f"asv could not publish {config.parent.name}: {clean((done.stdout + done.stderr)[-400:])}")
