"""A benchmark as Isaac Lab has it, made from a training's metrics or an audit's row: phases with Isaac Lab's names."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from envaudit.audit.results import Run
from envaudit.audit.rows import Row
from envaudit.core.measurement import finite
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


@dataclass
class Phase:
    name: str
    metadata: dict[str, str | int | float | dict[str, Any]] = field(default_factory=dict)
    measurements: list[dict[str, Any]] = field(default_factory=list)
    """As the `json` backend has them, whose order of keys is part of the shape."""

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


Named = Sequence[tuple[str, Benchmark]]
"""Each with the title that its files are named after."""


def preset_of(given: str | None, command: Sequence[str] = ()) -> str:
    """The option, else the command's last `presets=`, else the environment variable. Empty ones are passed over."""
    named = [word.removeprefix("presets=") for word in reversed(command) if word.startswith("presets=")]
    return next(filter(None, [given, *named, os.environ.get(PRESET_VARIABLE)]), "default")


def _info(workflow: str, facts: dict[str, Any]) -> Phase:
    stamp = datetime.now().isoformat()
    known = {name: value for name, value in facts.items() if value is not None}
    return Phase("benchmark_info", {"workflow_name": workflow, "timestamp": stamp, **known})


def _machine(meta: dict[str, Any], packages: dict[str, str]) -> list[Phase]:
    machine = meta["machine"]
    hardware = {"cpu_name": machine["cpu"], "total_ram_gb": round(machine["memory_bytes"] / 2**30, 2)}
    versions: dict[str, Any] = {f"{name}_version": version for name, version in packages.items()}
    return [Phase("hardware_info", {**hardware, "usable_cores": machine["cores"]}), Phase("version_info", versions)]


def benchmarks_of_audit(run: Run, workflow: str, preset: str) -> Named:
    return [(row.slug, _of_row(row, run.meta, workflow, preset)) for row in run.rows]


def benchmarks_of_logs(runs: Sequence[Metrics], checks: Checks, preset: str) -> Named:
    facts = {"task": checks.task, "max_iterations": checks.iterations, "presets": preset}
    return [(str(run.log.path), _of_metrics(run, checks, facts)) for run in runs]


def benchmarks_of_training(training: Training, runs: dict[int, Metrics], checks: Checks, preset: str) -> Named:
    facts = {"task": training.id, "presets": preset}
    return [
        (f"seed {seed}", _of_metrics(run, checks, {**facts, "seed": seed}, training.meta)) for seed, run in runs.items()
    ]


def _of_metrics(run: Metrics, checks: Checks, facts: dict[str, Any], meta: dict[str, Any] | None = None) -> Benchmark:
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
    return Benchmark(workflow, [_info(workflow, facts), startup, runtime, train, *machine])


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


def _of_row(row: Row, meta: dict[str, Any], workflow: str, preset: str) -> Benchmark:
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
    return Benchmark(workflow, [_info(workflow, facts), startup, runtime, audit, *_machine(meta, packages)])
