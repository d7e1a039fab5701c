"""Writes benchmarks as the `json`, `omniperf`, `osmo` and `summary` backends do."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from envaudit.core.errors import require_one_of
from envaudit.core.files import editing, write_atomically
from envaudit.core.publishing import publishable
from envaudit.isaac.benchmark import Benchmark, Phase

_OLD_NAMES = {
    "jsonfilemetrics": "json",
    "locallogmetrics": "json",
    "omniperfkpifile": "omniperf",
    "osmokpifile": "osmo",
}
BACKENDS = ("json", "omniperf", "osmo", "summary")
_TYPES = {str: "string", int: "int", float: "float", dict: "dict"}


def backends_of(names: Iterable[str]) -> list[str]:
    words = [word for name in names for word in name.lower().replace(",", " ").split()]
    backends = list(dict.fromkeys(_OLD_NAMES.get(word, word) for word in words))
    for backend in backends:
        require_one_of("backend", backend, BACKENDS)
    return backends


def write_backends(
    benchmark: Benchmark, backends: Sequence[str], folder: Path, prefix: str = "benchmark"
) -> list[Path]:
    """`summary` writes the file of `json`. Of several shapes, each has its name in the prefix."""
    shapes, written = dict.fromkeys("json" if name == "summary" else name for name in backends), []
    benchmark = publishable(benchmark)
    for shape in shapes:
        with editing(folder / prefix):  # so that nobody else takes the name that was found free
            stem = _free_stem(folder, f"{prefix}_{shape}" if len(shapes) > 1 else prefix)
            for name, data in _files(benchmark, shape, stem).items():
                written.append(folder / f"{name}.json")
                write_atomically(written[-1], json.dumps(data, indent=4, allow_nan=False) + "\n")
    return written


def _files(benchmark: Benchmark, shape: str, stem: str) -> dict[str, Any]:
    if shape == "json":
        return {stem: [_in_full(phase, benchmark.workflow) for phase in benchmark.phases]}
    if shape == "omniperf":
        return {stem: {phase.name: _flat(phase, benchmark.workflow, True) for phase in benchmark.phases}}
    return {f"{stem}_{phase.name}": _flat(phase, benchmark.workflow, False) for phase in benchmark.phases}


def _free_stem(folder: Path, prefix: str) -> str:
    time = datetime.now()
    while any(folder.glob(f"{(stem := f'{prefix}_{time:%Y-%m-%d_%H-%M-%S}')}*.json")):
        time += timedelta(seconds=1)
    return stem


def _metadata(phase: Phase, workflow: str) -> list[tuple[str, Any]]:
    return [("phase", phase.name), ("workflow_name", workflow), *phase.metadata.items()]


def _in_full(phase: Phase, workflow: str) -> dict[str, Any]:
    start = f"{workflow} {phase.name} "
    return {
        "phase_name": phase.name,
        "measurements": [{**each, "name": start + each["name"]} for each in phase.measurements],
        "metadata": [
            {"name": start + name, "data": data, "type": _TYPES[type(data)]}
            for name, data in _metadata(phase, workflow)
        ],
    }


def _flat(phase: Phase, workflow: str, with_statistics: bool) -> dict[str, Any]:
    flat = {name: data for name, data in _metadata(phase, workflow) if not isinstance(data, dict)}
    for each in phase.measurements:
        if each["type"] == "single":
            flat[each["name"]] = each["value"]
        elif each["type"] == "statistical" and with_statistics:
            flat.update({f"{each['name']}_{part}": each[part] for part in ("mean", "std", "n")})
    return flat
