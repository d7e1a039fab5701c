"""Brings a history up to date: audits each new release, compares and times it with its neighbours, and trains in it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.results import Run, stored_options
from envaudit.audit.runner import run_audit
from envaudit.audit.writer import Listener
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import Comparison
from envaudit.compare.runner import compare_stacks
from envaudit.core.errors import StackError, UsageError
from envaudit.core.judgement import Judgement
from envaudit.core.target import without_version
from envaudit.core.text import clean, counted
from envaudit.history.batch import Batch, open_release
from envaudit.history.joining import open_history
from envaudit.history.lines import Line, oldest_first, stretch_of
from envaudit.history.results import History, Outcome, Release
from envaudit.runs.claim import claim
from envaudit.runs.folder import DONE, REQUEST, TRAINING_FILES
from envaudit.runs.progress import Progress
from envaudit.runs.session import machines_of, open_session
from envaudit.runs.shards import Shard
from envaudit.stacks.spec import parse_stack
from envaudit.training.logs import require_reader
from envaudit.training.options import Checks, TrainOptions
from envaudit.training.runner import Trainer

MOST_IN_A_BATCH = 8
"""Each release keeps several interpreters alive while its batch is timed."""

Waivers = Sequence[dict[str, Any]]
Trainings = Sequence[TrainOptions]


def follow(
    options: CompareOptions, line: Line, out: Path | None, progress: Progress, waivers: Waivers, trainings: Trainings
) -> Outcome:
    if trainings:
        require_reader()
    outcome = _measure(options, line, out, progress, waivers)
    problems = [problem for training in trainings for problem in _train(outcome.history, line, training, progress)]
    if options.shard:
        outcome.history.mark_done(problems)
    return replace(outcome, problems=problems)


def _measure(options: CompareOptions, whole: Line, out: Path | None, progress: Progress, waivers: Waivers) -> Outcome:
    line = whole
    with open_session(options, progress.say) as session:
        about = machines_of(session)
        if options.shard:
            line, about["shard"] = stretch_of(whole, Shard.of(options.shard))
        options = replace(options, runtime=session.runtime_name, shard=None)
    history = open_history(options, line, out, about)
    with history.claimed() as held:
        history = open_history(options, line, history.folder, about)  # another command may have ended meanwhile
        held.remove(DONE)
        if "shard" in about:
            held.require(DONE)
        for release in line.releases:
            known = _find(history.installed, release)
            run = history.audit(known) if known and known.ids else None
            if known is None or (known.ids and not (_is_finished(run) and _has_waivers(run, waivers))):
                release = _listed(options, line, release, progress)
                _audit(Options.from_json({**vars(options), "waivers": waivers}), line, history, release, progress)
                history = replace(history, releases=oldest_first([*history.releases, release]))
                history.save()
        names = [release.name for release in history.releases]
        start, end = (names.index(release.name) for release in (line.releases[0], line.releases[-1]))
        asked = list(history.releases[start : end + 1])
        for releases in _batches(history, Outcome(history, asked).installed):
            with open_session(options, progress.say) as session:
                history = Batch(session, line, releases, progress).run(history)
        outcome = Outcome(history, asked)
        first, last = whole.releases[0], outcome.releases[-1]
        in_other_shards = len(whole.releases) - len(line.releases)
        has_ends = last.key == whole.releases[-1].key and len(outcome.installed) + in_other_shards > 2
        if line.family or not has_ends or outcome.judgement is not Judgement.PASSED:
            return outcome
        return replace(outcome, ends=_compare_ends(options, line, history, first, last, progress))


def _find(releases: Sequence[Release], wanted: Release) -> Release | None:
    return next((release for release in releases if release.key == wanted.key), None)


def _is_finished(result: Run | Comparison | None) -> bool:
    return result is not None and result.meta["finished"] is not None


def _has_waivers(run: Run | None, waivers: Waivers) -> bool:
    if run is None or not (run.folder / REQUEST).exists():
        return False
    return list(waivers) == list(stored_options(run.folder).get("waivers", []))


def _listed(options: CompareOptions, line: Line, release: Release, progress: Progress) -> Release:
    try:
        if release.problem is None:
            with open_session(options, progress.say) as session:
                return replace(release, ids=tuple(open_release(session, line.stack_of(release))[1]))
    except StackError as error:
        release = replace(release, problem=clean(error, 600))
    progress.say(f"{release.name} cannot be installed: {release.problem}")
    return release


def _audit(options: Options, line: Line, history: History, release: Release, progress: Progress) -> None:
    if not release.ids:
        return
    progress.say(f"Auditing {release.name}")
    phases = tuple(phase for phase in options.phases if phase != "perf") or ("probe",)
    options = replace(options, targets=release.ids, stack=(line.stack_of(release),), suite="all", phases=phases)
    folder = history.audit_folder(release)
    try:
        run = None
        if _has_waivers(history.audit(release), options.waivers):
            with suppress(UsageError):  # what cannot be resumed is begun anew
                run = run_audit(options, folder, True, Listener())
        run = run or run_audit(options, folder, False, Listener())
        if reused := sum(bool(row.reused) for row in run.rows):
            progress.say(f"Reused {counted(reused, 'verdict')} of an earlier run; --fresh seeks them anew")
    except StackError as error:  # such as a module of the user's that cannot be imported at this commit
        progress.say(f"{release.name} cannot be audited: {error}")


def _batches(history: History, releases: list[Release]) -> Iterator[list[Release]]:
    """The runs of releases that have work left. A release that was measured before joins a new neighbour's batch."""
    if len(releases) == 1:
        yield releases
    neighbours = itertools.pairwise(releases)
    for is_done, group in itertools.groupby(neighbours, lambda step: _is_finished(history.comparison(*step))):
        steps = [] if is_done else list(group)
        for start in range(0, len(steps), MOST_IN_A_BATCH - 1):
            yield [steps[start][0], *(new for _, new in steps[start : start + MOST_IN_A_BATCH - 1])]


def _compare_ends(
    options: CompareOptions, line: Line, history: History, first: Release, last: Release, progress: Progress
) -> Comparison | None:
    """Of shards, the last does this for all."""
    if _is_finished(stored := history.comparison(first, last)):
        return stored
    first = _find(history.releases, first) or _listed(options, line, first, progress)
    if not (options.measures_costs and first.ids and last.ids):
        return None
    progress.say(f"Comparing the ends, {first.name} and {last.name}")
    old, new = (parse_stack(line.stack_of(release)) for release in (first, last))
    folder = history.comparison_folder(first, last)
    return compare_stacks(replace(options, targets=last.ids), old, new, folder, progress, stored.rows if stored else ())


def _train(history: History, line: Line, options: TrainOptions, progress: Progress) -> list[str]:
    """The one target of `options`, in each release of the line that has a version of it. Returns what went wrong.

    Seeds take turns across releases, as timings do.
    """
    (name,) = options.targets
    asked = {release.key for release in line.releases}
    ids = {}
    for release in history.installed:
        versions = [target for target in release.ids if without_version(target) == without_version(name)]
        if versions and release.key in asked:
            ids[release] = name if name in versions else versions[0]
    if not ids:
        return [f"--train {name} is not among the environments that the history follows"]
    options = replace(options, runtime=history.meta["runtime"])
    problems = []
    trainers = {}
    with history.claimed(), ExitStack() as cleanup:
        for release, target in ids.items():
            if not _is_trained(history, release, target, options):
                spec = parse_stack(line.stack_of(release))
                folder = history.training_folder(release, target)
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
                title = f"{name} in {release_name}, seed {seed}"
                if failure:
                    problems.append(f"{title}: {failure}")
                progress.tick(title, failure or "trained", bool(failure))
    return problems


def _is_trained(history: History, release: Release, target: str, options: TrainOptions) -> bool:
    for training in history.trainings(release):
        if training.id == target and training.meta["finished"] and not any(trial.failure for trial in training.trials):
            if training.meta["protocol"] != options.protocol:
                raise UsageError(f"{training.folder} was trained with other seeds or steps; give those, or remove it")
            return True
    return False
