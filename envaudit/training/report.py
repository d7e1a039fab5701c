"""A training benchmark, and the metrics of TensorBoard logs, as a person reads them and as plots."""

import functools
import json
import textwrap
from collections.abc import Sequence
from typing import Any

from envaudit.core.codec import to_json
from envaudit.core.measurement import RATE, Measurement
from envaudit.core.secrets import scrubbed
from envaudit.core.text import counted, one_line
from envaudit.render import plots
from envaudit.render.text import amount, number, section
from envaudit.runs.claim import Claim
from envaudit.runs.folder import METRICS, METRICS_PLOT
from envaudit.runs.scrubbing import scrubbed_json
from envaudit.training.frameworks import KINDS
from envaudit.training.logs import Log, thinned
from envaudit.training.metrics import SCHEMA, Metrics
from envaudit.training.results import LOGS, RETURN, SECONDS_TO, STEP_TIME, STEPS_TO, Training

HEADINGS = {
    "final_reward": "last mean return",
    "evaluation_return": "saved policy's return",
    STEPS_TO: "steps to threshold",
    SECONDS_TO: "time to threshold",
    STEP_TIME: "time a step",
}
_TIMES = {
    "steps_per_second": "steps a second",
    "collection_seconds": "collection, an iteration",
    "learning_seconds": "learning, an iteration",
}
_STARTUP = {
    "startup_launch_seconds": "launch",
    "startup_imports_seconds": "imports",
    "startup_make_seconds": "environment creation",
    "startup_first_step_seconds": "first step",
    "startup_total_seconds": "total",
}
_TITLES = dict(zip(KINDS, ("reward", "episode length", "success rate", "steps a second"), strict=True))
_COLUMNS = ("min", "mean", "max", "last", "tail_mean")
_MOST_TAGS, _MOST_DAMAGE = 40, 5


def value_and_range(measurement: Measurement) -> tuple[str, str]:
    """Or else that there is none, and why."""
    if measurement.value is None:
        return "none", str(measurement.missing)
    values = (measurement.value, min(measurement.samples), max(measurement.samples))
    middle, low, high = (amount(value, "s") if measurement.unit == "s" else number(value) for value in values)
    if measurement.unit not in ("", "s", "steps", "steps/s"):
        middle += f" {measurement.unit}"
    return middle, f"{low} to {high}" if low != high else ""


def scope(training: Training) -> str:
    protocol, packages = training.meta["protocol"], training.meta["stack"]["packages"]
    if training.trainer == LOGS:
        return f"The user's own logs, {counted(len(training.trials), 'run')}."
    used = ("torch",) if "batches" in protocol else ("stable-baselines3", "torch")
    versions = [f"{name} {packages[name]}" for name in used if name in packages]
    algorithm = protocol.get("batches", {}).get("algorithm", "ppo").upper()
    what = "A command of the user's" if protocol["command"] else f"{algorithm} for {protocol['total_steps']:,} steps"
    return ", ".join([what, counted(len(training.trials), "seed"), *versions]) + "."


def _figures(training: Training, names: dict[str, str]) -> list[str]:
    found = {title: value_and_range(training.measurement(name)) for name, title in names.items()}
    return [f"{title}: {value}{f' ({more})' if more else ''}" for title, (value, more) in found.items()]


def summarise_training(training: Training) -> str:
    lines = functools.partial(_figures, training)
    threshold = "" if training.threshold is None else f", threshold {training.threshold:g}"
    verdicts = [
        f"seed {trial.seed}: {name} {check['status']}: {check['detail']}"
        for trial in training.trials
        for name in ("convergence", "success")
        if (check := trial.metrics.get(name)) and check.get("asked", True)
    ]
    policies = [f"Policy: {path}" for path in sorted(training.folder.glob("seeds/*/policy*.npz"))]
    names = (name for trial in training.trials for name in trial.measurements if name.startswith("off_policy/"))
    footer = [f"{scope(training)} Figures are medians, with their range.", *policies, f"Results: {training.folder}"]
    blocks = [
        section("Failed", [f"seed {trial.seed}: {trial.failure}" for trial in training.trials if trial.failure]),
        section(f"{training.id} in {training.meta['stack']['name']}{threshold}", lines({**HEADINGS, **_TIMES})),
        section("Discounted value, by the logged episodes", lines({name: name.partition("/")[2] for name in names})),
        section("Start-up", lines(_STARTUP)),
        section("Checks", verdicts),
        "\n".join(footer),
    ]
    return "\n\n".join(filter(None, blocks))


def summarise_attached(training: Training) -> str:
    names = {RETURN: HEADINGS[RETURN], RATE: _TIMES[RATE], STEPS_TO: HEADINGS[STEPS_TO]}
    heading = f"{training.id} in {training.meta['stack']['name']}"
    return f"{section(heading, _figures(training, names))}\n\n{scope(training)}\nResults: {training.folder}"


def plot_of_training(training: Training) -> str | None:
    curves = [(f"seed {trial.seed}", trial.curve) for trial in training.trials if trial.curve]
    if not curves:
        return None
    return plots.curves([("mean return", curves)], "training step", training.threshold)


def write_metrics(runs: Sequence[Metrics], held: Claim) -> dict[str, Any]:
    """Writes `metrics.json` and its plot, and returns the data of the first."""
    result = {"schema": SCHEMA, "runs": to_json(runs)}
    held.write(METRICS, scrubbed_json(json.dumps(result, indent=1, allow_nan=False)) + "\n")
    held.remove(METRICS_PLOT)
    if plot := plot_of_metrics(runs):
        held.write(METRICS_PLOT, scrubbed(plot))
    return result


def summarise_metrics(runs: Sequence[Metrics]) -> str:
    return "\n\n".join("\n  ".join(_lines(run)) for run in runs)


def _lines(run: Metrics) -> list[str]:
    log, points = run.log, sum(len(series.values) for series in run.log.series.values())
    size = f"{counted(points, 'point')} in {counted(len(log.series), 'tag')}"
    lines = [f"{one_line(log.path)}  {run.framework.name}, {size}"]
    present = {kind: run.figures[kind] for kind in KINDS if kind in run.figures}
    if present:
        lines.append(" " * 14 + "".join(f"{name.replace('_', ' '):>12}" for name in ("points", *_COLUMNS)))
    for kind, figures in present.items():
        cells = "".join(f" {number(getattr(figures, name)):>11}" for name in _COLUMNS)
        lines.append(f"{_TITLES[kind]:14}{figures.points:>12,}{cells}  {one_line(figures.tag, 80)}")
    lines += [f"{_TITLES[kind]}: absent; {one_line(reason)}" for kind, reason in run.missing.items()]
    if reward := run.figures.get("reward"):
        cv = "no CV" if reward.cv_percent is None else f"CV {reward.cv_percent:.2f}%"
        trend = f", {run.trend.word} ({run.trend.slope:+.3g} a point)" if run.trend else ""
        lines.append(f"reward's tail: {counted(reward.tail_points, 'point')}, {cv}{trend}")
    lines += _checks(run) + _damage(log)
    if run.missing:
        tags = [one_line(tag, 80) for tag in sorted(log.series)]
        more = f" and {len(tags) - _MOST_TAGS} more, which --json lists" if len(tags) > _MOST_TAGS else ""
        text = f"tags that are there: {', '.join(tags[:_MOST_TAGS]) or 'none'}{more}"
        lines += textwrap.wrap(text, 116, subsequent_indent="  ", break_long_words=False)
    return lines


def _checks(run: Metrics) -> list[str]:
    lines = []
    if check := run.convergence:
        source = f" ({check.source})" if check.source else ""
        lines.append(f"convergence {check.status}: {one_line(check.detail)}{source}")
    if success := run.success:
        facts = [one_line(success.detail)]
        if success.tail_mean is not None:
            facts.append(f"tail mean {success.tail_mean:.4g}")
        if success.first_converged_iteration:
            facts.append(f"first converged at iteration {success.first_converged_iteration}")
        if not success.asked:
            facts.append("not asked for")
        lines.append(f"success {success.status}: {'; '.join(facts)}")
        if success.warning:
            lines.append(f"warning: {success.warning}")
    return lines


def _damage(log: Log) -> list[str]:
    lines = [f"a restart replaced {counted(log.replaced_points, 'point')}"] if log.replaced_points else []
    for damage in log.damage[:_MOST_DAMAGE]:
        lost = counted(damage.lost_bytes, "byte")
        lines.append(f"damage in {one_line(damage.file)} at offset {damage.offset}, {lost}: {damage.reason}")
    if log.damaged_places > _MOST_DAMAGE:
        lines.append(f"and {log.damaged_places - _MOST_DAMAGE:,} more damaged places")
    return lines


def plot_of_metrics(runs: Sequence[Metrics]) -> str | None:
    panels = []
    for kind, title in _TITLES.items():
        curves = [(one_line(run.log.path), thinned(run.series[kind], 400)) for run in runs if kind in run.series]
        if drawn := [(name, curve) for name, curve in curves if curve]:
            panels.append((title, drawn))
    if not panels:
        return None
    thresholds = {run.convergence.threshold for run in runs if run.convergence}
    threshold = thresholds.pop() if len(thresholds) == 1 and panels[0][0] == "reward" else None
    return plots.curves(panels, "step, as each tag counts it", threshold)
