"""Writes benchmarks as the `json`, `omniperf`, `osmo` and `summary` backends do."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from envaudit.core.errors import require_one_of
from envaudit.core.files import editing, write_atomically
from envaudit.core.secrets import publishable, scrubbed
from envaudit.core.text import counted, one_line, slug
from envaudit.isaac.benchmark import Benchmark, Named, Phase
from envaudit.stacks.runtime import Say

_OLD_NAMES = {
    "jsonfilemetrics": "json",
    "locallogmetrics": "json",
    "omniperfkpifile": "omniperf",
    "osmokpifile": "osmo",
}
BACKENDS = ("json", "omniperf", "osmo", "summary")
_TYPES = {str: "string", int: "int", float: "float", dict: "dict"}
WIDTH = 86
_RULE = f"|{'-' * (WIDTH - 2)}|"
_GROUPS = {"Collection": "Collection", "Learning": "Learning", "Step Times": "Time", "Throughput": "FPS", "Other": ""}
"""A runtime figure goes to the first group whose word its name holds."""


def write_benchmarks(named: Named, backends: Sequence[str], folder: Path, tell: Say) -> None:
    """The caller holds the folder, and the files get names that nothing there has.

    Of several benchmarks, each has its name in its files'.
    """
    files = []
    taken = Counter[str]()
    for title, benchmark in named:
        name = slug(scrubbed(title)[-80:])
        taken[name] += 1
        prefix = f"benchmark_{name}" if len(named) > 1 else "benchmark"
        if taken[name] > 1:
            prefix += f"-{taken[name]}"
        files += write_backends(benchmark, backends, folder, prefix)
        if "summary" in backends:
            tell(summary_box(benchmark))
    if len(files) > 1:
        tell(f"Wrote {files[0]} and {counted(len(files) - 1, 'other file')}")
    elif files:
        tell(f"Wrote {files[0]}")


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
    shapes = dict.fromkeys("json" if name == "summary" else name for name in backends)
    written = []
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
        "measurements": [{**measurement, "name": start + measurement["name"]} for measurement in phase.measurements],
        "metadata": [
            {"name": start + name, "data": data, "type": _TYPES[type(data)]}
            for name, data in _metadata(phase, workflow)
        ],
    }


def _flat(phase: Phase, workflow: str, with_statistics: bool) -> dict[str, Any]:
    flat = {name: data for name, data in _metadata(phase, workflow) if not isinstance(data, dict)}
    for measurement in phase.measurements:
        if measurement["type"] == "single":
            flat[measurement["name"]] = measurement["value"]
        elif measurement["type"] == "statistical" and with_statistics:
            flat.update({f"{measurement['name']}_{part}": measurement[part] for part in ("mean", "std", "n")})
    return flat


def summary_box(benchmark: Benchmark) -> str:
    """What the `summary` backend shows in a console."""
    phases = {phase.name: phase for phase in publishable(benchmark).phases}
    sections = [["Summary Report".center(WIDTH - 4)], _facts(phases["benchmark_info"])]
    sections.append(["Phase: runtime", *_runtime(phases["runtime"])])
    for name in ("startup", "train", "audit"):
        if name in phases:
            sections.append([f"Phase: {name}", *(_line(**measurement) for measurement in _singles(phases[name]))])
    if "hardware_info" in phases:
        sections.append(["System:", *(f"  {line}" for line in _facts(phases["hardware_info"]))])
    lines = [_RULE]
    for section in sections:
        parts = (part for line in section for part in textwrap.wrap(line, WIDTH - 4, subsequent_indent="    "))
        lines += [*(f"| {part:{WIDTH - 4}} |" for part in parts), _RULE]
    return "\n".join(lines)


def _text(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else one_line(value)


def _facts(phase: Phase) -> list[str]:
    return [f"{name}: {_text(value)}" for name, value in phase.metadata.items()]


def _singles(phase: Phase) -> list[dict[str, Any]]:
    return [measurement for measurement in phase.measurements if measurement["type"] == "single"]


def _line(name: str, value: Any, unit: str, type: str = "") -> str:
    return f"  {name}: {_text(value)} {unit}".rstrip()


def _runtime(phase: Phase) -> list[str]:
    singles = {measurement["name"]: measurement for measurement in _singles(phase)}
    groups = defaultdict(list)
    for name, measurement in singles.items():
        word, _, rest = name.partition(" ")
        three = [singles.get(f"{part} {rest}") for part in ("Min", "Mean", "Max")]
        group = next(title for title, mark in _GROUPS.items() if mark in name)
        if measurement not in three or None in three:
            groups[group].append(_line(**measurement))
        elif word == "Min":
            values = " / ".join(_text(part["value"]) for part in three if part)
            groups[group].append(_line(f"{rest} (min/mean/max)", values, measurement["unit"]))
    return [line for title in _GROUPS if title in groups for line in (f"{title}:", *groups[title])]
