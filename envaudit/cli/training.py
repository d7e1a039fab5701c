"""The `metrics` and `train` commands."""

import json
import sys
from contextlib import closing
from typing import Any

from envaudit.cli.progress import Bar
from envaudit.cli.request import Request
from envaudit.core.codec import to_json
from envaudit.core.errors import UsageError
from envaudit.core.secrets import scrubbed
from envaudit.isaac.backends import backends_of, write_benchmarks
from envaudit.isaac.benchmark import of_metrics, preset_of
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import METRICS, METRICS_FILES, METRICS_PLOT, TRAINING_FILES, TRAINING_PLOT
from envaudit.runs.scrubbing import scrubbed_json
from envaudit.training.logs import read_logs
from envaudit.training.metrics import SCHEMA, measure_logs, obstacles_of
from envaudit.training.options import Checks, TrainOptions, in_chosen_runtime
from envaudit.training.report import plot_of_metrics, plot_of_training, summarise_metrics, summarise_training
from envaudit.training.runner import Trainer, choose_stack


def _checks(request: Request, **defaults: Any) -> Checks:
    tuning = [name for name in ("cv_limit", "std_limit", "least_window", "mode") if name in request.given]
    if tuning and not {"check_convergence", "reward_threshold", "thresholds"} & set(request.values):
        raise UsageError(
            f"--{tuning[0].replace('_', '-')} checks nothing alone; give --reward-threshold or --thresholds"
        )
    backends_of(request.own.backend)
    return Checks.from_json({**defaults, **request.values})


def metrics_command(request: Request, places: list[str]) -> int:
    checks = _checks(request)
    with claim(request.out, METRICS_FILES) as held:
        runs = measure_logs(read_logs(places), checks)
        result = {"schema": SCHEMA, "runs": to_json(runs)}
        held.write(METRICS, scrubbed_json(json.dumps(result, indent=1, allow_nan=False)) + "\n")
        held.remove(METRICS_PLOT)
        if plot := plot_of_metrics(runs):
            held.write(METRICS_PLOT, scrubbed(plot))
        request.report(result, f"{summarise_metrics(runs)}\n\nResults: {held.folder}")
        if request.own.backend:
            facts = {"task": checks.task, "max_iterations": checks.iterations, "presets": preset_of(request.own.preset)}
            named = [(str(run.log.path), of_metrics(run, checks.workflow or run.framework.name, facts)) for run in runs]
            write_benchmarks(named, backends_of(request.own.backend), held.folder, request.tell)
    return request.exit_status(any(run.fails for run in runs), obstacles_of(runs))


def train_command(request: Request) -> int:
    (target,) = request.values["targets"]
    if "command" in request.given and "--" not in sys.argv:
        raise UsageError(f"train takes one target; a command goes after --, as in `train {target} -- python train.py`")
    checks, options = _checks(request, task=target), in_chosen_runtime(TrainOptions.from_json(request.values))
    with claim(request.out, TRAINING_FILES) as held:
        with closing(Bar()) as bar:
            spec = choose_stack(options, bar.say)
            with closing(Trainer(options, checks, spec, held.folder, bar.say)) as trainer:
                bar.say(f"Training {target}; the logs grow in {held.folder}")
                bar.begin("train", options.seeds)
                for seed in options.protocol["seeds"]:
                    failure = trainer.train(seed).failure
                    bar.tick(f"seed {seed}", failure or "trained", bool(failure))
        training, runs = trainer.training, trainer.metrics
        if plot := plot_of_training(training):
            held.write(TRAINING_PLOT, plot)
        request.report(training.to_text(), summarise_training(training))
        if request.own.backend:
            facts, named = {"task": training.id, "presets": preset_of(request.own.preset, options.command)}, []
            for seed, run in runs.items():
                workflow = checks.workflow or run.framework.name
                named.append((f"seed {seed}", of_metrics(run, workflow, {**facts, "seed": seed}, training.meta)))
            write_benchmarks(named, backends_of(request.own.backend), held.folder, request.tell)
    failures = [f"seed {trial.seed}: {trial.failure}" for trial in training.trials if trial.failure]
    return request.exit_status(any(run.fails for run in runs.values()), failures or obstacles_of(list(runs.values())))
