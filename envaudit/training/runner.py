"""Trains one environment in one stack, a seed at a time, and takes each seed's measurements from its log."""

import fnmatch
import math
import os
import statistics
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from envaudit import __version__
from envaudit.core.codec import to_json
from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import writing
from envaudit.core.jobs import Ending, Failure
from envaudit.core.measurement import Measurement, finite
from envaudit.core.protocol import POLICY_FILE
from envaudit.core.text import now
from envaudit.offline.batches.files import path_of, require_no_data
from envaudit.offline.batches.writer import LOGDIR
from envaudit.runs.claim import Claim, claim
from envaudit.runs.folder import SEEDS, TRAINING, TRAINING_FILES, TRAINING_PLOT, Kind
from envaudit.runs.machine import describe_machine
from envaudit.runs.plan import Listing, Plan, list_stacks, list_targets, require_found
from envaudit.runs.progress import Progress
from envaudit.runs.scrubbing import scrub_file
from envaudit.runs.session import Session, Subject
from envaudit.stacks.runtime import Say
from envaudit.stacks.spec import StackSpec, parse_stack, shipped_families
from envaudit.training.frameworks import SINGLE_EPISODES
from envaudit.training.in_stack.evaluate import EvaluateJob, TrainableJob
from envaudit.training.in_stack.train import TrainJob
from envaudit.training.logs import find_runs, read_logs, require_reader, thinned
from envaudit.training.metrics import STARTUP, Metrics, measure_log, threshold_of
from envaudit.training.options import Checks, TrainOptions
from envaudit.training.report import plot_of_training
from envaudit.training.results import SECONDS_TO, STEP_TIME, STEPS_TO, Training, Trial, load_training
from envaudit.worker.commands import OUTPUT

EVALUATED_EPISODES, MEAN_EPISODES = 20, 100


def train_seeds(
    options: TrainOptions, checks: Checks, held: Claim, progress: Progress
) -> tuple[Training, dict[int, Metrics]]:
    """Carries out `train`. Also returns the metrics of each seed's log."""
    if options.runtime == "auto":  # an image with torch takes minutes and gigabytes, so Docker must be asked for
        options = replace(options, runtime="venv")
    spec = choose_stack(options, progress.say)
    with closing(Trainer(options, checks, spec, held.folder, progress.say)) as trainer:
        progress.say(f"Training {options.targets[0]}; the logs grow in {held.folder}")
        progress.begin("train", options.seeds)
        for seed in options.protocol["seeds"]:
            failure = trainer.train(seed).failure
            progress.tick(f"seed {seed}", failure or "trained", bool(failure))
    if plot := plot_of_training(trainer.training):
        held.write(TRAINING_PLOT, plot)
    return trainer.training, trainer.metrics


def choose_stack(options: TrainOptions, say: Say) -> StackSpec:
    """Before torch is added. An interpreter is taken only if it can train as it is."""
    if options.stack:
        return parse_stack(options.stack[0])
    with Session(options, say) as session:
        plan = list_stacks(session, list(options.targets))
    require_found(plan, list(options.targets))
    (target,) = options.targets
    listing = next(listing for listing in plan.listings if listing.found.get(target))
    needed = "torch" if options.learns_from_batches else "stable-baselines3"
    if listing.stack.spec.interpreter is None or options.command or needed in listing.packages:
        return listing.stack.spec
    owners = (name for name, family in shipped_families().items() if fnmatch.filter(family.known_ids(), target))
    name = next(owners, "core")
    say(f"This interpreter does not have {needed}; using the family {name}")
    return parse_stack(name)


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
            plain = self._plain_session = cleanup.enter_context(Session(options, say))
            self._plain_subject = self._subject(list_targets(plain, plain.open(spec), options.targets))
            target, is_ppo = self._plain_subject.target, not (options.command or options.learns_from_batches)
            probe = plain.run(self._plain_subject, TrainableJob(is_ppo), 1)  # before torch is installed for nothing
            if probe.failure:
                raise UsageError(f"{target.id} cannot be trained: {probe.failure.message}")
            self._own_threshold = probe.facts.reward_threshold
            held.remove(SEEDS, TRAINING_PLOT)
            self.training = Training(folder, {"finished": None}, target.id, target.kwargs)
            with writing(self._logs):
                held.reserve(SEEDS).mkdir(exist_ok=True)
            cleanup.callback(_remove_if_empty, self._logs)
            cleanup.callback(self._scrub_outputs)
            inputs = [file.absolute() for files, _ in options.sources for file in files or ()]
            self._torch_session = Session(options, say, output=self._logs, inputs=inputs)
            cleanup.callback(self._torch_session.close)
            held.keep_log(self._torch_session.log, anew=True)
            stack = self._torch_session.open(spec if spec.interpreter else replace(spec, with_torch=True))
            listing = list_targets(self._torch_session, stack, options.targets)
            self._torch_subject = self._subject(listing)
            meta = {"envaudit": __version__, "started": now(), "finished": None, "machine": describe_machine()}
            meta.update(runtime=stack.runtime, stack=listing.describe(), protocol=options.protocol)
            self.training = replace(self.training, meta=meta)
            self.training.save()
            self.close = cleanup.pop_all().close

    def _scrub_outputs(self) -> None:
        """Of the command, for the seeds that have no trial yet."""
        for seed in self._options.protocol["seeds"][len(self.training.trials) :]:
            if (output := self._logs / str(seed) / OUTPUT).is_file():
                scrub_file(output)

    def _subject(self, listing: Listing) -> Subject:
        (name,) = self._options.targets
        require_found(Plan([listing]), [name])
        if len(found := listing.found[name]) > 1:
            raise UsageError(f"{name} matches {len(found)} environments; name one")
        return Subject(listing.stack, replace(found[0], kwargs=next(iter(self._options.kwargs), {})))

    def train(self, seed: int) -> Trial:
        options, folder, stack = self._options, self._logs / str(seed), self._torch_subject.stack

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
        learner = replace(self._torch_subject, copy=1 + len(self.training.trials))  # new, as its launch is timed
        reply = self._torch_session.run(learner, job, 1)
        self._scrub_outputs()
        if reply.failure and reply.failure.ending is Ending.UNUSABLE:
            raise UsageError(reply.failure.message)
        trial = self._read(Trial(seed, _described(reply.failure)), folder, reply.facts.command_started)
        for warning in reply.facts.warnings:
            self._torch_session.say(f"seed {seed}: {warning}")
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
            failure = f"it left several runs with a reward ({', '.join(rewarded)}); train takes one"
            return replace(trial, failure=failure)
        metrics = max(runs, key=lambda run: ("reward" in run.series, len(run.figures)))
        log = replace(metrics.log, path=metrics.log.path.relative_to(self._logs.parent))
        startup = {}
        if command_started is not None and command_started < log.started < math.inf:
            startup["total"] = log.started - command_started
        metrics = replace(metrics, log=log, startup_seconds={**startup, **metrics.startup_seconds})
        if trial.failure:
            metrics = metrics.unjudged("the training failed")
        self.metrics[trial.seed] = metrics
        threshold, _ = threshold_of(self._checks, metrics.framework, self._own_threshold)
        self.training = replace(self.training, threshold=threshold)
        curve = thinned(metrics.series["reward"]) if "reward" in metrics.series else ()
        measurements = {} if trial.failure else measurements_of(metrics, threshold)
        if measurements and not self._options.plays:
            absent = Measurement(missing="it was not evaluated")
            measurements.update(dict.fromkeys(("final_reward", STEPS_TO, SECONDS_TO), absent))
        about = {name: value for name, value in to_json(metrics).items() if name not in ("tags", "files")}
        return replace(trial, measurements=measurements, curve=curve, metrics=about)

    def _evaluate(self, policy: Path) -> Measurement:
        """The saved arrays, in the stack as it is without torch."""
        reply = self._plain_session.run(self._plain_subject, EvaluateJob(EVALUATED_EPISODES), 1, policy.read_bytes())
        mean = statistics.fmean(reply.facts.returns) if reply.facts.returns else None
        return _single(mean, "", _described(reply.failure) or "no episode ended", higher_is_better=True)


def _require_unused(folder: Path) -> None:
    """A training may have taken days, so only one that left nothing is written over."""
    if (folder / TRAINING).exists():
        with suppress(StoreError):
            if not any(trial.curve for trial in load_training(folder).trials) and not find_runs(folder / SEEDS):
                return
        raise UsageError(f"{folder} holds a training already; give a different --out")


def _described(failure: Failure | None) -> str | None:
    return f"{failure.ending.value}: {failure.message}" if failure else None


def _remove_if_empty(folder: Path) -> None:
    if not any(folder.iterdir()):
        folder.rmdir()


def measurements_of(metrics: Metrics, threshold: float | None) -> dict[str, Measurement]:
    means = {kind: figures.mean for kind, figures in metrics.figures.items()}
    if (reward := metrics.series.get("reward")) and reward.tag in SINGLE_EPISODES:
        # As Stable-Baselines3 does it, so that one lucky episode reaches no threshold.
        sums = np.convolve(reward.values, np.ones(MEAN_EPISODES))[: len(reward.values)]
        reward = replace(reward, values=sums / np.minimum(MEAN_EPISODES, 1 + np.arange(len(sums))))
    found, startup = {}, metrics.startup_seconds
    for name in STARTUP:
        if name != "scene" or name in startup:
            found[f"startup_{name}_seconds"] = _single(startup.get(name), "s", f"the log has no startup/{name}_seconds")
    for kind in ("collection", "learning"):
        found[f"{kind}_seconds"] = _single(means.get(kind), "s", "the log does not hold it")
    for tag, series in metrics.log.series.items():
        if tag.startswith("off_policy/"):
            found[tag] = _single(finite(series.values[-1]), "", "it is not a finite number", higher_is_better=True)
    rate = means.get("throughput")
    if rate is None and reward and metrics.framework.step_unit == "steps" and reward.times[-1] > reward.times[0]:
        rate = finite((reward.steps[-1] - reward.steps[0]) / (reward.times[-1] - reward.times[0]))
    why = metrics.missing.get("throughput", "the log's throughput is not above 0")
    found["steps_per_second"] = _single(rate or None, "steps/s", why, higher_is_better=True)
    found[STEP_TIME] = _single(1 / rate if rate else None, "s", why)
    why = metrics.missing.get("reward", "it is not a finite number")
    found["final_reward"] = _single(finite(reward.values[-1]) if reward else None, "", why, higher_is_better=True)
    if reward is None or threshold is None:
        why = why if reward is None else "there is no threshold"
    elif (reached := np.flatnonzero(np.isfinite(reward.values) & (reward.values >= threshold))).size:
        step, seconds = int(reward.steps[reached[0]]), finite(reward.times[reached[0]] - metrics.log.started)
        unit = "steps" if reward.tag == "rewards/step" else metrics.framework.step_unit
        return {**found, STEPS_TO: _single(step, unit, ""), SECONDS_TO: _single(seconds, "s", "the log has no times")}
    else:
        why = f"{threshold:g} was not reached"
    return {**found, STEPS_TO: Measurement(missing=why), SECONDS_TO: Measurement(missing=why)}


def _single(value: float | None, unit: str, why_not: str, higher_is_better: bool = False) -> Measurement:
    return Measurement(missing=why_not) if value is None else Measurement(unit, higher_is_better, (value,))
