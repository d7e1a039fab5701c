"""Brings a history up to date: audits each new release, then compares and times it with its neighbours."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envaudit.audit.options import Options
from envaudit.audit.runner import Listener, run_audit
from envaudit.compare.options import CompareOptions
from envaudit.compare.runner import compare_stacks
from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean
from envaudit.history.batch import Batch
from envaudit.history.choosing import open_release
from envaudit.history.lines import Line, in_order
from envaudit.history.opening import open_history
from envaudit.history.outcome import Outcome
from envaudit.running.progress import Progress
from envaudit.running.session import Session
from envaudit.stacks.choice import ChosenRuntime
from envaudit.stacks.spec import parse_stack
from envaudit.store.comparison import Comparison
from envaudit.store.history import History, Release
from envaudit.store.run import Run, claim_folder

MOST_IN_A_BATCH = 8
"""Each release keeps several interpreters alive while its batch is timed."""


def follow(
    options: CompareOptions, line: Line, out: Path | None, progress: Progress, waivers: Sequence[dict[str, Any]] = ()
) -> Outcome:
    options = replace(options, runtime=ChosenRuntime(options.runtime, options.base, progress.say).name)
    history = open_history(options, line, out)
    with claim_folder(history.folder):
        for release in line.releases:
            known = next((each for each in history.installed if each.key == release.key), None)
            if known is None or (known.ids and not _is_finished(history.audit(known))):
                release = _listed(options, line, release, progress)
                _audit(Options.from_json({**vars(options), "waivers": waivers}), line, history, release, progress)
                history = replace(history, releases=in_order([*history.releases, release]))
                history.save()
        names = [release.name for release in history.releases]
        first, last = (names.index(release.name) for release in (line.releases[0], line.releases[-1]))
        asked = list(history.releases[first : last + 1])
        for releases in _batches(history, Outcome(history, asked).installed):
            with closing(Session(options, progress.say)) as session:
                history = Batch(session, line, releases, progress).run(history)
        outcome = Outcome(history, asked)
        if line.family or outcome.fails or outcome.obstacles or len(outcome.installed) < 3:
            return outcome
        return replace(outcome, ends=_compare_ends(options, line, outcome, progress))


def _is_finished(result: Run | Comparison | None) -> bool:
    return result is not None and result.meta["finished"] is not None


def _listed(options: CompareOptions, line: Line, release: Release, progress: Progress) -> Release:
    try:
        if release.problem is None:
            with closing(Session(options, progress.say)) as session:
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
        if history.audit(release) is not None:
            with suppress(UsageError):  # what cannot be resumed is begun anew
                run_audit(options, folder, True, Listener())
                return
        run_audit(options, folder, False, Listener())
    except StackError as error:  # such as a module of the user's that cannot be imported at this commit
        progress.say(f"{release.name} cannot be audited: {error}")


def _batches(history: History, releases: list[Release]) -> Iterator[list[Release]]:
    """The runs of releases that have work left. A release that was measured before joins a new neighbour's batch."""
    if len(releases) == 1:
        yield releases
    for done, group in itertools.groupby(itertools.pairwise(releases), lambda s: _is_finished(history.comparison(*s))):
        steps = [] if done else list(group)
        for start in range(0, len(steps), MOST_IN_A_BATCH - 1):
            yield [steps[start][0], *(new for _, new in steps[start : start + MOST_IN_A_BATCH - 1])]


def _compare_ends(options: CompareOptions, line: Line, outcome: Outcome, progress: Progress) -> Comparison | None:
    first, last = outcome.installed[0], outcome.installed[-1]
    if _is_finished(stored := outcome.history.comparison(first, last)):
        return stored
    if not (options.measures_costs and first.ids and last.ids):
        return None
    progress.say(f"Comparing the ends, {first.name} and {last.name}")
    specs = [parse_stack(line.stack_of(release)) for release in (first, last)]
    options = replace(options, targets=last.ids)
    return compare_stacks(options, specs[0], specs[1], outcome.history.comparison_folder(first, last), progress)
