"""Trainings on a history: those that it runs in each release, and the user's own logs, which are attached to one."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from envaudit import __version__
from envaudit.core.errors import StackError, UsageError
from envaudit.core.target import without_version
from envaudit.core.text import few, now, suggestion
from envaudit.history.lines import Line
from envaudit.history.outcome import Outcome
from envaudit.history.results import HISTORIES, History, Release, load_history
from envaudit.runs.claim import claim
from envaudit.runs.folder import HISTORY, TRAINING_FILES
from envaudit.runs.progress import Progress
from envaudit.stacks.git import find_revision
from envaudit.stacks.spec import parse_stack
from envaudit.training.logs import read_logs, thinned
from envaudit.training.metrics import measure_logs, threshold_of
from envaudit.training.options import Checks, TrainOptions
from envaudit.training.results import COMMAND, LOGS, Training, Trial
from envaudit.training.runner import Trainer, measurements_of


def train_in(outcome: Outcome, line: Line, options: TrainOptions, checks: Checks, progress: Progress) -> list[str]:
    """The one target of `options`, in each measured release that has a version of it. Returns what went wrong.

    Seeds take turns across releases, as timings do.
    """
    (name,), history = options.targets, outcome.history
    ids = {}
    for release in (*outcome.earlier, *outcome.measured):
        if release.same_as is None and (target := _version_in(release, name)):
            ids[release] = target
    if not ids:
        return [f"--train {name} is not among the environments that the history follows"]
    options = replace(options, runtime=history.meta["runtime"])
    problems = []
    trainers = {}
    with ExitStack() as cleanup:
        for release, target in ids.items():
            folder = history.training_folder(release, target, COMMAND if options.command else "")
            if not _is_trained(history, release, folder, options):
                spec = parse_stack(line.stack_of(release))
                try:
                    with claim(folder, TRAINING_FILES) as held:
                        held.clear()  # what did not finish
                    trainer = Trainer(replace(options, targets=(target,)), checks, spec, folder, progress.say)
                    trainers[release.label] = cleanup.enter_context(closing(trainer))
                except (StackError, UsageError) as error:
                    problems.append(f"{name} cannot be trained in {release.label}: {error}")
        progress.begin("train", len(trainers) * options.seeds)
        for number, seed in enumerate(options.protocol["seeds"]):
            for label, trainer in list(trainers.items())[:: -1 if number % 2 else 1]:
                failure = trainer.train(seed).failure
                title = f"{name} in {label}, seed {seed}"
                if failure:
                    problems.append(f"{title}: {failure}")
                progress.tick(title, failure or "trained", bool(failure))
    return problems


def _version_in(release: Release, name: str) -> str | None:
    versions = [target for target in release.ids if without_version(target) == without_version(name)]
    return name if name in versions else next(iter(versions), None)


def _is_trained(history: History, release: Release, folder: Path, options: TrainOptions) -> bool:
    for training in history.trainings(release):
        has_failed = any(trial.failure for trial in training.trials)
        if training.folder == folder and training.meta["finished"] and not has_failed:
            if training.meta["protocol"] != options.protocol:
                raise UsageError(f"{folder} was trained with other seeds, steps or words; give those, or remove it")
            return True
    return False


def attach(name: str, target: str, places: Sequence[str], checks: Checks, out: Path | None) -> tuple[History, Training]:
    """Each run that has a reward counts as one seed. Logs that were attached to that release before give way."""
    history, release = _find(name, out)
    runs = measure_logs(read_logs(places), checks)
    if not (rewarded := [run for run in runs if "reward" in run.series]):
        tags = sorted({tag for run in runs for tag in run.log.series})
        raise UsageError(
            f"no log has a known tag for the reward; name one with --reward-tag: {few(tags, 12) or 'none'}"
        )
    threshold, _ = threshold_of(checks, rewarded[0].framework, None)
    trials = (
        Trial(number, measurements=measurements_of(run, threshold), curve=thinned(run.series["reward"]))
        for number, run in enumerate(rewarded)
    )
    meta = {"envaudit": __version__, "started": now(), "finished": now(), "runtime": "your own"}
    meta_of_logs = {"stack": {"name": release.label, "packages": {}}, "protocol": {LOGS: rewarded[0].framework.name}}
    folder = history.training_folder(release, target, LOGS)
    training = Training(folder, {**meta, **meta_of_logs}, target, {}, threshold, tuple(trials))
    with history.claimed():
        training.save()
    return history, training


def _find(name: str, out: Path | None) -> tuple[History, Release]:
    folders = [out] if out else sorted(file.parent for file in HISTORIES.glob(f"*/{HISTORY}"))
    histories, commit = list(map(load_history, folders)), ""
    with suppress(UsageError):
        commit = find_revision(name.removeprefix("git:"), Path.cwd()).commit
    spellings = {name, name.removeprefix("v"), name.rpartition("@")[2], commit}
    found = [
        (history, release)
        for history in histories
        for release in history.installed
        if spellings & {release.name, release.label, release.commit}
    ]
    if len(found) > 1:
        raise UsageError(f"{few([str(history.folder) for history, _ in found])} all have {name}; choose one with --out")
    if not found:
        hint = suggestion(name, [release.label for history in histories for release in history.installed])
        raise UsageError(f"no history in {out or HISTORIES} has {name}; `envaudit history` measures it first.{hint}")
    return found[0]
