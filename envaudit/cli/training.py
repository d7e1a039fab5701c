"""The `metrics` and `train` commands."""

import sys
from contextlib import closing
from typing import Any

from envaudit.cli.output import Bar
from envaudit.cli.request import Request
from envaudit.core.errors import UsageError
from envaudit.isaac import backends_of, benchmarks_of_logs, benchmarks_of_training, preset_of, write_benchmarks
from envaudit.runs.claim import claim
from envaudit.runs.folder import METRICS_FILES, TRAINING_FILES
from envaudit.training.logs import read_logs
from envaudit.training.metrics import measure_logs, obstacles_of
from envaudit.training.options import Checks, TrainOptions
from envaudit.training.report import summarise_metrics, summarise_training, write_metrics
from envaudit.training.runner import train_seeds


def _checks(request: Request, **defaults: Any) -> Checks:
    tuning = [name for name in ("cv_limit", "std_limit", "least_window", "mode") if name in request.given]
    if tuning and not {"check_convergence", "reward_threshold", "thresholds"} & set(request.values):
        flag = tuning[0].replace("_", "-")
        raise UsageError(f"--{flag} checks nothing alone; give --reward-threshold or --thresholds")
    backends_of(request.own.backend)  # a wrong name is refused before the work
    return Checks.from_json({**defaults, **request.values})


def metrics_command(request: Request, places: list[str]) -> int:
    checks = _checks(request)
    with claim(request.out, METRICS_FILES) as held:
        runs = measure_logs(read_logs(places), checks)
        request.report(write_metrics(runs, held), f"{summarise_metrics(runs)}\n\nResults: {held.folder}")
        if request.own.backend:
            benchmarks = benchmarks_of_logs(runs, checks, preset_of(request.own.preset))
            write_benchmarks(benchmarks, backends_of(request.own.backend), held.folder, request.tell)
    return request.exit_status(any(run.fails for run in runs), obstacles_of(runs))


def train_command(request: Request) -> int:
    (target,) = request.values["targets"]
    if "command" in request.given and "--" not in sys.argv:
        raise UsageError(f"train takes one target; a command goes after --, as in `train {target} -- python train.py`")
    checks = _checks(request, task=target)
    options = TrainOptions.from_json(request.values)
    with claim(request.out, TRAINING_FILES) as held:
        with closing(Bar()) as bar:
            training, runs = train_seeds(options, checks, held, bar)
        request.report(training.to_text(), summarise_training(training))
        if request.own.backend:
            benchmarks = benchmarks_of_training(training, runs, checks, preset_of(request.own.preset, options.command))
            write_benchmarks(benchmarks, backends_of(request.own.backend), held.folder, request.tell)
    failures = [f"seed {trial.seed}: {trial.failure}" for trial in training.trials if trial.failure]
    return request.exit_status(any(run.fails for run in runs.values()), failures or obstacles_of(list(runs.values())))
