"""A training benchmark as a person reads it."""

from envaudit.compare.wording import amount
from envaudit.core.measurement import Measurement
from envaudit.core.text import counted
from envaudit.render import plots
from envaudit.render.text import number, section
from envaudit.training.results import SECONDS_TO, STEP_TIME, STEPS_TO, Training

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


def value_and_range(measurement: Measurement) -> tuple[str, str]:
    """Or else that there is none, and why."""
    if measurement.value is None:
        return "none", str(measurement.missing)
    values = (measurement.value, min(measurement.samples), max(measurement.samples))
    middle, low, high = (amount(value, "s") if measurement.unit == "s" else number(value) for value in values)
    counts = f" {measurement.unit}" * (measurement.unit not in ("", "s", "steps", "steps/s"))
    return middle + counts, f"{low} to {high}" if low != high else ""


def scope(training: Training) -> str:
    protocol, packages = training.meta["protocol"], training.meta["stack"]["packages"]
    used = ("torch",) if "batches" in protocol else ("stable-baselines3", "torch")
    versions = [f"{name} {packages[name]}" for name in used if name in packages]
    algorithm = protocol.get("batches", {}).get("algorithm", "ppo").upper()
    what = "A command of the user's" if protocol["command"] else f"{algorithm} for {protocol['total_steps']:,} steps"
    seeds = counted(len(training.trials), "seed")
    return f"{what}, {seeds}{''.join(f', {each}' for each in versions)}."


def summarise_training(training: Training) -> str:
    def lines(names: dict[str, str]) -> list[str]:
        found = {title: value_and_range(training.measurement(name)) for name, title in names.items()}
        return [f"{title}: {value}{f' ({more})' if more else ''}" for title, (value, more) in found.items()]

    threshold = "" if training.threshold is None else f", threshold {training.threshold:g}"
    verdicts = [
        f"seed {trial.seed}: {name} {check['status']}: {check['detail']}"
        for trial in training.trials
        for name in ("convergence", "success")
        if (check := trial.metrics.get(name)) and check.get("asked", True)
    ]
    policies = [f"Policy: {path}" for path in sorted(training.folder.glob("seeds/*/policy*.npz"))]
    names = (name for trial in training.trials for name in trial.measurements if name.startswith("off_policy/"))
    blocks = [
        section("Failed", [f"seed {trial.seed}: {trial.failure}" for trial in training.trials if trial.failure]),
        section(f"{training.id} in {training.meta['stack']['name']}{threshold}", lines({**HEADINGS, **_TIMES})),
        section("Discounted value, by the logged episodes", lines({name: name.partition("/")[2] for name in names})),
        section("Start-up", lines(_STARTUP)),
        section("Checks", verdicts),
        "\n".join(
            [f"{scope(training)} Figures are medians, with their range.", *policies, f"Results: {training.folder}"]
        ),
    ]
    return "\n\n".join(filter(None, blocks))


def plot_of(training: Training) -> str | None:
    curves = [(f"seed {trial.seed}", trial.curve) for trial in training.trials if trial.curve]
    return (
        plots.render(plots.Curves([("mean return", curves)], "training step", training.threshold)) if curves else None
    )
