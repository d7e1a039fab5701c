"""Results in the shapes of Isaac Lab's backends `json`, `omniperf`, `osmo` and `summary`, for its dashboards.

A benchmark is made from a training's metrics or an audit's row, and has phases with Isaac Lab's names.
"""

import json
import os
import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.core.errors import require_one_of
from envaudit.core.files import editing, write_atomically
from envaudit.core.measurement import finite
from envaudit.core.secrets import publishable, scrubbed
from envaudit.core.text import counted, one_line, slug
from envaudit.stacks.runtime import Say
from envaudit.training.convergence import Status
from envaudit.training.metrics import Metrics
from envaudit.training.options import Checks
from envaudit.training.results import Training

PRESET_VARIABLE = "ISAACLAB_BENCHMARK_PRESET"
_STARTUP = {
    "launch": "App Launch Time",
    "imports": "Python Imports Time",
    "make": "Task Creation and Start Time",
    "scene": "Scene Creation Time",
    "first_step": "Simulation Start Time",
    "total": "Total Start Time (Launch to Train)",
}
_RUNTIME = {
    "collection": ("Collection Time", 1000, "ms"),
    "learning": ("Learning Time", 1000, "ms"),
    "throughput": ("Total FPS", 1, "FPS"),
}
_TRAIN = {"reward": "Reward", "episode_length": "Episode Length", "success_rate": "Success Rate"}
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
_Facts = dict[str, Any]


@dataclass
class Phase:
    name: str
    metadata: dict[str, str | int | float | dict[str, Any]] = field(default_factory=dict)
    measurements: list[dict[str, Any]] = field(default_factory=list)
    """As the `json` backend has them, whose order of keys is part of the shape."""

    @property
    def singles(self) -> list[dict[str, Any]]:
        return [measurement for measurement in self.measurements if measurement["type"] == "single"]

    def single(self, name: str, value: float | str | None, unit: str) -> None:
        """What was not measured is left out."""
        if value is not None:
            self.measurements.append({"name": name, "value": value, "unit": unit, "type": "single"})

    def flag(self, name: str, value: bool) -> None:
        """As a single, since the flat backends drop booleans."""
        self.single(name, int(value), "bool")

    def statistical(self, name: str, samples: Sequence[float], unit: str) -> None:
        figures = {"mean": statistics.fmean(samples), "std": statistics.stdev(samples), "n": len(samples)}
        self.measurements.append({"name": name, **figures, "unit": unit, "type": "statistical"})

    def whole(self, name: str, value: list[Any] | dict[str, Any]) -> None:
        self.measurements.append({"name": name, "value": value, "type": type(value).__name__})


@dataclass(frozen=True)
class Benchmark:
    workflow: str
    phases: Sequence[Phase]
    title: str = ""
    """Its files are named after it."""


def preset_of(given: str | None, command: Sequence[str] = ()) -> str:
    """The option, else the command's last `presets=`, else the environment variable. Empty ones are passed over."""
    named = [word.removeprefix("presets=") for word in reversed(command) if word.startswith("presets=")]
    return next(filter(None, [given, *named, os.environ.get(PRESET_VARIABLE)]), "default")


def _info(workflow: str, facts: _Facts) -> Phase:
    known = {name: value for name, value in facts.items() if value is not None}
    return Phase("benchmark_info", {"workflow_name": workflow, "timestamp": datetime.now().isoformat(), **known})


def _machine(meta: _Facts, packages: dict[str, str]) -> list[Phase]:
    machine = meta["machine"]
    hardware = {"cpu_name": machine["cpu"], "total_ram_gb": round(machine["memory_bytes"] / 2**30, 2)}
    versions: dict[str, Any] = {f"{name}_version": version for name, version in packages.items()}
    return [Phase("hardware_info", {**hardware, "usable_cores": machine["cores"]}), Phase("version_info", versions)]


def benchmarks_of_audit(run: Run, workflow: str, preset: str) -> list[Benchmark]:
    return [_of_row(row, run.meta, workflow, preset) for row in run.rows]


def benchmarks_of_logs(runs: Sequence[Metrics], checks: Checks, preset: str) -> list[Benchmark]:
    facts = {"task": checks.task, "max_iterations": checks.iterations, "presets": preset}
    return [_of_metrics(run, checks, str(run.log.path), facts, None) for run in runs]


def benchmarks_of_training(
    training: Training, runs: dict[int, Metrics], checks: Checks, preset: str
) -> list[Benchmark]:
    facts = {"task": training.id, "presets": preset}
    return [
        _of_metrics(run, checks, f"seed {seed}", {**facts, "seed": seed}, training.meta) for seed, run in runs.items()
    ]


def _of_metrics(run: Metrics, checks: Checks, title: str, facts: _Facts, meta: _Facts | None) -> Benchmark:
    """`meta` is that of the training, if it is known: a log says nothing of its machine."""
    startup, runtime, train = Phase("startup"), Phase("runtime"), Phase("train")
    for key, seconds in run.startup_seconds.items():
        startup.single(_STARTUP[key], seconds * 1000, "ms")
    present = {kind: about for kind, about in _RUNTIME.items() if kind in run.series}
    if present:
        lists = {name: list(map(finite, run.series[kind].values * scale)) for kind, (name, scale, _) in present.items()}
        runtime.whole("Step Frametimes", lists)
    for kind, (name, scale, unit) in present.items():
        for word in ("Min", "Max", "Mean"):
            value = getattr(run.figures[kind], word.lower())
            runtime.single(f"{word} {name}", value and finite(value * scale), unit)
    for kind, name in _TRAIN.items():
        if figures := run.figures.get(kind):
            train.whole(f"{name}s", list(map(finite, run.series[kind].values)))
            train.single(f"Max {name}s", figures.max, "float")
            train.single(f"Last {name}", figures.last, "float")
            train.single(f"Tail {name}s", figures.tail_mean, "float")
    if run.success:  # Isaac Lab's final rate is the mean over its tracker's window
        train.single("success_rate", run.success.tail_mean, "float")
    train.metadata.update({f"{kind}_missing": reason for kind, reason in run.missing.items()})
    _add_checks(train, run)
    workflow = checks.workflow or run.framework.name
    machine = _machine(meta, meta["stack"]["packages"]) if meta else []
    return Benchmark(workflow, [_info(workflow, facts), startup, runtime, train, *machine], title)


def _add_checks(train: Phase, run: Metrics) -> None:
    if run.convergence:
        if reward := run.figures.get("reward"):
            train.single("Mean Reward (Converged)", reward.tail_mean, "float")
            train.single("Reward CV %", reward.cv_percent, "%")
        train.flag("Convergence Passed", run.convergence.status is Status.PASSED)
        train.metadata["convergence_status"] = str(run.convergence.status)
    if run.success:
        train.single("Success Rate (tail mean)", run.success.tail_mean, "float")
        train.single("Success Converged At Iter", run.success.first_converged_iteration or -1, "int")
        train.flag("Success Passed", run.success.status is Status.PASSED)
        train.metadata["success_status"] = str(run.success.status)


def _of_row(row: Row, meta: _Facts, workflow: str, preset: str) -> Benchmark:
    startup, runtime, audit = Phase("startup"), Phase("runtime"), Phase("audit")
    for phase, key, name, scale, unit in (
        (startup, "import_seconds", _STARTUP["imports"], 1000, "ms"),
        (startup, "make_seconds", _STARTUP["make"], 1000, "ms"),
        (runtime, "step_seconds", "Environment Step Time", 1000, "ms"),
        (runtime, "reset_seconds", "Environment Reset Time", 1000, "ms"),
        (runtime, "steps_per_second", "Environment FPS", 1, "FPS"),
        (runtime, "peak_memory_bytes", "Peak Memory", 2**-20, "MB"),
    ):
        if (measured := row.measurements.get(key)) is None:
            continue
        if measured.value is None:
            phase.metadata[f"{key}_missing"] = str(measured.missing)
        else:  # the single is for `osmo`, which drops statistics
            phase.single(name, measured.value * scale, unit)
            if len(measured.samples) > 1:
                phase.statistical(f"{name} Samples", [sample * scale for sample in measured.samples], unit)
    audit.single("Verdict", row.verdict.value, "")
    audit.single("Findings", len(row.findings), "int")
    audit.flag("Audit Passed", not (row.fails or row.not_run))
    packages = {stack["name"]: stack["packages"] for stack in meta["stacks"]}.get(row.stack, {})
    facts = {"task": row.id, "kwargs": row.kwargs or None, "stack": row.stack, "presets": preset}
    return Benchmark(workflow, [_info(workflow, facts), startup, runtime, audit, *_machine(meta, packages)], row.slug)


def write_benchmarks(benchmarks: list[Benchmark], backends: list[str], folder: Path, tell: Say) -> None:
    """The caller holds the folder. The files get names that nothing there has, with their titles if several."""
    files = []
    taken = Counter[str]()
    for benchmark in benchmarks:
        name = slug(scrubbed(benchmark.title)[-80:])
        taken[name] += 1
        prefix = f"benchmark_{name}" if len(benchmarks) > 1 else "benchmark"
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


def write_backends(benchmark: Benchmark, backends: list[str], folder: Path, prefix: str = "benchmark") -> list[Path]:
    """`summary` writes the file of `json`. Of several shapes, each has its name in the prefix."""
    shapes = dict.fromkeys("json" if name == "summary" else name for name in backends)
    written = []
    benchmark = publishable(benchmark)
    for shape in shapes:
        start = f"{prefix}_{shape}" if len(shapes) > 1 else prefix
        with editing(folder / prefix):  # so that nobody else takes the name that was found free
            time = datetime.now()
            while any(folder.glob(f"{(stem := f'{start}_{time:%Y-%m-%d_%H-%M-%S}')}*.json")):
                time += timedelta(seconds=1)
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


def _in_full(phase: Phase, workflow: str) -> dict[str, Any]:
    start = f"{workflow} {phase.name} "
    measurements = [{**measurement, "name": start + measurement["name"]} for measurement in phase.measurements]
    facts = _metadata(phase, workflow)
    metadata = [{"name": start + name, "data": data, "type": _TYPES[type(data)]} for name, data in facts]
    return {"phase_name": phase.name, "measurements": measurements, "metadata": metadata}


def _metadata(phase: Phase, workflow: str) -> list[tuple[str, Any]]:
    return [("phase", phase.name), ("workflow_name", workflow), *phase.metadata.items()]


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
            sections.append([f"Phase: {name}", *(_line(**measurement) for measurement in phases[name].singles)])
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


def _line(name: str, value: Any, unit: str, type: str = "") -> str:
    return f"  {name}: {_text(value)} {unit}".rstrip()


def _runtime(phase: Phase) -> list[str]:
    singles = {measurement["name"]: measurement for measurement in phase.singles}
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
