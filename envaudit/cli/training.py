"""The `metrics` and `train` commands."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from envaudit.cli.backends import write_benchmarks
from envaudit.cli.compare import out_folder
from envaudit.cli.config import given_of, load_config, over
from envaudit.cli.output import exit_status, show
from envaudit.cli.progress import Bar
from envaudit.core.errors import UsageError
from envaudit.report import metrics as metrics_report
from envaudit.report import training as training_report
from envaudit.report.isaac.backends import backends_of
from envaudit.report.isaac.benchmark import preset_of
from envaudit.report.isaac.phases import of_metrics
from envaudit.store.claim import claim
from envaudit.store.kinds import METRICS, METRICS_FILES, METRICS_PLOT, TRAINING_FILES, TRAINING_PLOT
from envaudit.training.logs import read_logs
from envaudit.training.metrics import SCHEMA, measure_logs, obstacles_of
from envaudit.training.options import Checks
from envaudit.training.plan import TrainOptions, choose_stack, in_chosen_runtime
from envaudit.training.trainer import Trainer


def _settings(parameters: dict[str, Any], has_command: bool = False) -> dict[str, Any]:
    """A config file's `out` and `timeout`, and a list of stacks, are meant for its audits."""
    config, given = load_config(Path.cwd()), given_of(parameters)
    others = ["out", "timeout", *["stack"] * (len(config.get("stack", ())) > 1), *["ppo"] * has_command]
    settings = over({name: value for name, value in config.items() if name not in others}, given)
    tuning = [name for name in ("cv_limit", "std_limit", "least_window", "mode") if name in given]
    if tuning and not {"check_convergence", "reward_threshold", "thresholds"} & set(settings):
        raise UsageError(
            f"--{tuning[0].replace('_', '-')} checks nothing alone; give --reward-threshold or --thresholds"
        )
    backends_of(settings.get("backend", ()))
    return settings


def metrics_command(parameters: dict[str, Any]) -> int:
    places = parameters.pop("logs")
    settings = _settings(parameters)
    checks = Checks.from_json(settings)
    with claim(out_folder(settings), METRICS_FILES) as held:
        runs, folder = measure_logs(read_logs(places), checks), held.folder
        text = json.dumps({"schema": SCHEMA, "runs": [run.to_json() for run in runs]}, indent=1, allow_nan=False)
        held.write(METRICS, text + "\n")
        held.remove(METRICS_PLOT)
        if plot := metrics_report.plot_of(runs):
            held.write(METRICS_PLOT, plot)
    show(text if settings.get("json") else f"{metrics_report.summarise_metrics(runs)}\n\nResults: {folder}")
    if settings.get("backend"):
        facts = {"task": checks.task, "max_iterations": checks.iterations, "presets": preset_of(settings.get("preset"))}
        named = [(str(run.log.path), of_metrics(run, checks.workflow or run.framework.name, facts)) for run in runs]
        write_benchmarks(named, settings, folder)
    return exit_status(any(run.fails for run in runs), obstacles_of(runs), settings)


def train_command(parameters: dict[str, Any]) -> int:
    command, target = tuple(parameters.pop("command") or ()), parameters.pop("target")
    if command and "--" not in sys.argv:
        raise UsageError(f"train takes one target; a command goes after --, as in `train {target} -- python train.py`")
    settings = _settings({**parameters, "targets": [target]}, bool(command))
    checks = Checks.from_json({"task": target, **settings})
    options = in_chosen_runtime(TrainOptions.from_json({**settings, "command": command}))
    with claim(out_folder(settings), TRAINING_FILES) as held, closing(Bar()) as bar:
        spec, folder = choose_stack(options, bar.say), held.folder
        with closing(Trainer(options, checks, spec, folder, bar.say)) as trainer:
            bar.say(f"Training {target}; the logs grow in {folder}")
            bar.begin("train", options.seeds)
            for seed in options.protocol["seeds"]:
                failure = trainer.train(seed).failure
                bar.tick(f"seed {seed}", failure or "trained", bool(failure))
        training, runs = trainer.training, trainer.metrics
        if plot := training_report.plot_of(training):
            held.write(TRAINING_PLOT, plot)
    show(training.to_text().strip() if settings.get("json") else training_report.summarise_training(training))
    if settings.get("backend"):
        facts = {"task": training.id, "presets": preset_of(settings.get("preset"), command)}
        named = [
            (
                f"seed {seed}",
                of_metrics(run, checks.workflow or run.framework.name, {**facts, "seed": seed}, training.meta),
            )
            for seed, run in runs.items()
        ]
        write_benchmarks(named, settings, folder)
    failures = [f"seed {trial.seed}: {trial.failure}" for trial in training.trials if trial.failure]
    obstacles = failures or obstacles_of(list(runs.values()))
    return exit_status(any(run.fails for run in runs.values()), obstacles, settings)
