"""Trains one environment in one stack, a seed at a time, and keeps what each seed's log says."""

import math
import os
import statistics
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from envaudit import __version__
from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import writing
from envaudit.core.jobs import Ending, Failure
from envaudit.core.measurement import Measurement
from envaudit.core.protocol import POLICY_FILE
from envaudit.core.text import now
from envaudit.offline.batches.files import path_of, require_no_data
from envaudit.offline.batches.writer import LOGDIR
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import SEEDS, TRAINING_FILES, TRAINING_PLOT, Kind
from envaudit.runs.listing import Listing, list_targets
from envaudit.runs.machine import describe_machine
from envaudit.runs.plan import Plan, require_found
from envaudit.runs.scrubbing import scrub_file
from envaudit.runs.session import Session, Subject
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec
from envaudit.training.in_stack.evaluate import EvaluateJob, TrainableJob
from envaudit.training.in_stack.train import TrainJob
from envaudit.training.logs import find_runs, read_logs, require_reader
from envaudit.training.metrics import Metrics, measure_log, threshold_of
from envaudit.training.options import Checks
from envaudit.training.plan import TrainOptions
from envaudit.training.results import SECONDS_TO, STEPS_TO, TRAINING, Training, Trial, load_training
from envaudit.training.trials import measurements_of, one, thinned

EVALUATED_EPISODES = 20
_OUTPUT = "output.txt"


class Trainer:
    def __init__(self, options: TrainOptions, checks: Checks, spec: StackSpec, folder: Path, say: Say) -> None:
        require_reader()
        self._options, self._checks, self._logs = options, checks, folder.absolute() / SEEDS
        self.metrics: dict[int, Metrics] = {}
        """By seed."""
        with ExitStack() as cleanup:
            held = cleanup.enter_context(claim(folder, TRAINING_FILES))
            _require_unused(folder)
            held.require(SEEDS)
            if options.output not in (None, LOGDIR):
                cleanup.enter_context(claim(path_of(options.output), Kind(TRAINING_FILES.command)))
                require_no_data(path_of(options.output))
            plain = self._plain = cleanup.enter_context(closing(Session(options, say)))
            self._player = self._subject(list_targets(plain, plain.open(spec), options.targets))
            self._own_threshold = self._probe()
            held.remove(SEEDS, TRAINING_PLOT)
            self.training = Training(folder, {"finished": None}, self._player.target.id, self._player.target.kwargs)
            with writing(self._logs):
                held.reserve(SEEDS).mkdir(exist_ok=True)
            cleanup.callback(_remove_if_empty, self._logs)
            cleanup.callback(self._scrub_outputs)
            inputs = [file.absolute() for files, _ in options.sources for file in files or ()]
            self._session = cleanup.enter_context(closing(Session(options, say, output=self._logs, inputs=inputs)))
            held.keep_log(self._session.log, anew=True)
            stack = self._session.open(spec if spec.interpreter else replace(spec, with_torch=True))
            listing = list_targets(self._session, stack, options.targets)
            self._learner = self._subject(listing)
            meta = {"envaudit": __version__, "started": now(), "finished": None, "machine": describe_machine()}
            meta.update(runtime=stack.runtime, stack=listing.describe(), protocol=options.protocol)
            self.training = replace(self.training, meta=meta)
            self.training.save()
            self.close = cleanup.pop_all().close

    def _scrub_outputs(self) -> None:
        """Of the command, for the seeds that have no trial yet."""
        for seed in self._options.protocol["seeds"][len(self.training.trials) :]:
            if (output := self._logs / str(seed) / _OUTPUT).is_file():
                scrub_file(output)

    def _subject(self, listing: Listing) -> Subject:
        (name,) = self._options.targets
        require_found(Plan([listing]), [name])
        if len(found := listing.found[name]) > 1:
            raise UsageError(f"{name} matches {len(found)} environments; name one")
        return Subject(listing.stack, replace(found[0], kwargs=next(iter(self._options.kwargs), {})))

    def _probe(self) -> float | None:
        """Before torch is installed for nothing. Returns the reward at which the environment counts as solved."""
        is_ppo = not (self._options.command or self._options.learns_from_batches)
        reply = self._plain.run(self._player, TrainableJob(is_ppo), 1)
        if reply.failure:
            raise UsageError(f"{self._player.target.id} cannot be trained: {reply.failure.message}")
        return reply.facts.reward_threshold

    def train(self, seed: int) -> Trial:
        options, folder, stack = self._options, self._logs / str(seed), self._learner.stack

        def placed(paths: Iterable[Path]) -> list[str]:
            return [str(stack.path_of(stack.workspace.place(path.absolute()))) for path in paths]

        job = TrainJob(
            total_steps=options.total_steps,
            ppo=options.ppo,
            batches=options.batch_plan,
            command=options.command,
            seed=seed,
            logs=options.logs and os.path.expanduser(options.logs),
            paths=[str(stack.path_of(path)) for path in stack.workspace.paths],
            inputs=[(None if files is None else placed(files), weight) for files, weight in options.sources],
            output=options.output if options.output in (None, LOGDIR) else str(path_of(options.output).absolute()),
            folder=str(stack.path_of(folder)),
            launched=time.time(),
        )
        learner = replace(self._learner, copy=1 + len(self.training.trials))  # a new interpreter, whose launch is timed
        reply = self._session.run(learner, job, 1)
        self._scrub_outputs()
        if reply.failure and reply.failure.ending is Ending.UNUSABLE:
            raise UsageError(reply.failure.message)
        trial = self._read(Trial(seed, _words(reply.failure)), folder, reply.facts.command_started)
        for warning in reply.facts.warnings:
            self._session.say(f"seed {seed}: {warning}")
        if (folder / POLICY_FILE).is_file():
            unplayed = Measurement(missing="it was not evaluated; --evaluate simulation does that")
            played = self._evaluate(folder / POLICY_FILE) if options.plays else unplayed
            measurements = {**trial.measurements, "evaluation_return": played}
            trial = replace(trial, policy=f"{SEEDS}/{seed}/{POLICY_FILE}", measurements=measurements)
        trials = (*self.training.trials, trial)
        finished = now() if len(trials) == options.seeds else None
        self.training = replace(self.training, meta={**self.training.meta, "finished": finished}, trials=trials)
        self.training.save()
        return trial

    def _read(self, trial: Trial, folder: Path, command_started: float | None) -> Trial:
        if not find_runs(folder):
            hint = "the command wrote no TensorBoard log; have it write to {logdir}, or name its folder with --logs"
            return replace(trial, failure=trial.failure or hint)
        runs = [measure_log(log, self._checks, self._own_threshold) for log in read_logs([folder])]
        if len(rewarded := [run.log.path.name for run in runs if "reward" in run.series]) > 1:
            return replace(
                trial, failure=f"it left several runs with a reward ({', '.join(rewarded)}); train takes one"
            )
        metrics = max(runs, key=lambda run: ("reward" in run.series, len(run.figures)))
        log, startup = replace(metrics.log, path=metrics.log.path.relative_to(self._logs.parent)), {}
        if command_started is not None and command_started < log.started < math.inf:
            startup["total"] = log.started - command_started
        metrics = replace(metrics, log=log, startup_seconds={**startup, **metrics.startup_seconds})
        metrics = metrics.unjudged("the training failed") if trial.failure else metrics
        self.metrics[trial.seed] = metrics
        threshold, _ = threshold_of(self._checks, metrics.framework, self._own_threshold)
        self.training = replace(self.training, threshold=threshold)
        curve = thinned(metrics.series["reward"]) if "reward" in metrics.series else ()
        measurements = {} if trial.failure else measurements_of(metrics, threshold)
        if measurements and not self._options.plays:
            absent = Measurement(missing="it was not evaluated")
            measurements.update(dict.fromkeys(("final_reward", STEPS_TO, SECONDS_TO), absent))
        about = {name: value for name, value in metrics.to_json().items() if name not in ("tags", "files")}
        return replace(trial, measurements=measurements, curve=curve, metrics=about)

    def _evaluate(self, policy: Path) -> Measurement:
        """The saved arrays, in the stack as it is without torch."""
        reply = self._plain.run(self._player, EvaluateJob(EVALUATED_EPISODES), 1, policy.read_bytes())
        returns = reply.facts.returns
        return one(
            statistics.fmean(returns) if returns else None, "", _words(reply.failure) or "no episode ended", True
        )


def _require_unused(folder: Path) -> None:
    """A training may have taken days, so only one that left nothing is written over."""
    if (folder / TRAINING).exists():
        with suppress(StoreError):
            if not any(trial.curve for trial in load_training(folder).trials) and not find_runs(folder / SEEDS):
                return
        raise UsageError(f"{folder} holds a training already; give a different --out")


def _words(failure: Failure | None) -> str | None:
    return f"{failure.ending.value}: {failure.message}" if failure else None


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()
