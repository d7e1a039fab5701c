"""Trains environments in the releases of a history. Seeds take turns across releases, as timings do."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from envaudit.core.errors import StackError, UsageError
from envaudit.core.target import without_version
from envaudit.history.lines import Line
from envaudit.history.results import History, Release
from envaudit.runs.folder.claim import claim
from envaudit.runs.folder.kinds import TRAINING_FILES
from envaudit.runs.progress import Progress
from envaudit.stacks.spec import parse_stack
from envaudit.training.options import Checks
from envaudit.training.plan import TrainOptions
from envaudit.training.trainer import Trainer


def train_releases(history: History, line: Line, options: TrainOptions, progress: Progress) -> list[str]:
    """The one target of `options`, in each release of the line that has a version of it. Returns what went wrong."""
    (name,), asked = options.targets, {release.key for release in line.releases}
    ids = {release: _id_in(release, name) for release in history.installed if release.key in asked}
    if not any(ids.values()):
        return [f"--train {name} is not among the environments that the history follows"]
    options, problems, trainers = replace(options, runtime=history.meta["runtime"]), [], {}
    with history.claimed(), ExitStack() as cleanup:
        for release, target in ids.items():
            if target and not _is_done(history, release, target, options):
                spec, folder = parse_stack(line.stack_of(release)), history.training_folder(release, target)
                try:
                    with claim(folder, TRAINING_FILES) as held:
                        held.clear()  # what did not finish
                    trainer = Trainer(replace(options, targets=(target,)), Checks(), spec, folder, progress.say)
                    trainers[release.name] = cleanup.enter_context(closing(trainer))
                except (StackError, UsageError) as error:
                    problems.append(f"{name} cannot be trained in {release.name}: {error}")
        progress.begin("train", len(trainers) * options.seeds)
        for number, seed in enumerate(options.protocol["seeds"]):
            for release_name, trainer in list(trainers.items())[:: -1 if number % 2 else 1]:
                failure = trainer.train(seed).failure
                problems += [f"{name} in {release_name}, seed {seed}: {failure}"] * bool(failure)
                progress.tick(f"{name} in {release_name}, seed {seed}", failure or "trained", bool(failure))
    return problems


def _id_in(release: Release, name: str) -> str | None:
    versions: Sequence[str] = [each for each in release.ids if without_version(each) == without_version(name)]
    return name if name in versions else next(iter(versions), None)


def _is_done(history: History, release: Release, target: str, options: TrainOptions) -> bool:
    for each in history.trainings(release):
        if each.id == target and each.meta["finished"] and not any(trial.failure for trial in each.trials):
            if each.meta["protocol"] != options.protocol:
                raise UsageError(f"{each.folder} was trained with other seeds or steps; give those, or remove it")
            return True
    return False
