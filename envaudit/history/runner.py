"""Brings a history up to date: audits each new release, then compares and times it with its neighbours."""

import itertools
import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envaudit import __version__
from envaudit.audit.options import Options
from envaudit.audit.runner import Listener, run_audit
from envaudit.compare.options import CompareOptions
from envaudit.core import protocol
from envaudit.core.errors import StackError, UsageError
from envaudit.core.text import clean, slug
from envaudit.history.batch import Batch
from envaudit.history.choosing import open_release
from envaudit.history.lines import Line, in_order
from envaudit.running.progress import Progress
from envaudit.running.session import Session
from envaudit.stacks.cache import content_key
from envaudit.stacks.choice import ChosenRuntime
from envaudit.store.comparison import Comparison
from envaudit.store.history import HISTORIES, HISTORY, History, Release, load_history
from envaudit.store.machine import describe_machine, machine_name
from envaudit.store.run import claim_folder, now

MOST_IN_A_BATCH = 8
"""Each release keeps several interpreters alive while its batch is timed."""
_TERMS = ("targets", "suite", "limit", "imports", "kwargs", "phases", "policy", "ignore", "tolerance", "least_effect")


@dataclass(frozen=True)
class Followed:
    history: History
    releases: list[Release]
    """Those that were asked for. The history may hold more."""
    comparisons: list[Comparison]

    @property
    def obstacles(self) -> list[str]:
        installed = [release for release in self.releases if release.problem is None]
        if not any(release.ids for release in installed):
            return ["no release has any of the targets" if installed else "no release can be installed"]
        ends = [release for release in (self.releases[0], self.releases[-1]) if release.commit and release.problem]
        reasons = [f"{release.name}, an end of the range, cannot be installed" for release in ends]
        return reasons + [reason for each in self.comparisons if each.rows for reason in each.obstacles]


def follow(options: CompareOptions, line: Line, out: Path | None, progress: Progress) -> Followed:
    options = replace(options, runtime=ChosenRuntime(options.runtime, options.base, progress.say).name)
    history = _opened(_meta(options, line), out)
    with claim_folder(history.folder):
        for release in line.releases:
            if not any(known.key == release.key for known in history.installed):
                release = _audited(options, line, history, release, progress)
                history = replace(history, releases=in_order([*history.releases, release]))
                history.save()
        names = {release.name for release in line.releases}
        asked = [release for release in history.releases if line.family or release.name in names]
        installed = [release for release in asked if release.problem is None]
        for releases in _batches(history, installed):
            with closing(Session(options, progress.say)) as session:
                history = Batch(session, line, releases, progress).run(history)
    comparisons = (history.comparison(*step) for step in itertools.pairwise(installed))
    return Followed(history, asked, list(filter(None, comparisons)))


def _meta(options: CompareOptions, line: Line) -> dict[str, Any]:
    terms = json.loads(json.dumps({name: getattr(options, name) for name in _TERMS}))
    return {
        "envaudit": __version__,
        "name": line.name,
        "lead": line.family and line.family.lead,
        "started": now(),
        "machine": describe_machine(),
        "runtime": options.runtime,
        "terms": {"protocol": protocol.VERSION, **terms},
    }


def _conditions(meta: dict[str, Any]) -> dict[str, Any]:
    return {"name": meta["name"], "machine": machine_name(meta["machine"]), "runtime": meta["runtime"], **meta["terms"]}


def _opened(meta: dict[str, Any], out: Path | None) -> History:
    """Measurements of another machine, runtime or set of targets never join a history: they get one of their own."""
    wanted, name = _conditions(meta), slug(meta["name"])
    for folder in [out] if out else [HISTORIES / name, HISTORIES / f"{name}-{content_key(json.dumps(wanted))[:6]}"]:
        if not (folder / HISTORY).exists():
            return History(folder, meta)
        history = load_history(folder)
        if not (changed := [key for key, value in _conditions(history.meta).items() if wanted.get(key) != value]):
            return history
    raise UsageError(f"{folder} holds a history with another {' and '.join(changed)}; give a different --out")


def _audited(options: CompareOptions, line: Line, history: History, release: Release, progress: Progress) -> Release:
    try:
        if release.problem is None:
            with closing(Session(options, progress.say)) as session:
                release = replace(release, ids=tuple(open_release(session, line.stack_of(release))[1]))
    except StackError as error:
        release = replace(release, problem=clean(error, 600))
    if release.problem is not None:
        progress.say(f"{release.name} cannot be installed: {release.problem}")
    elif release.ids:
        progress.say(f"Auditing {release.name}")
        phases = [phase for phase in options.phases if phase != "perf"] or ["probe"]
        asked = {"targets": release.ids, "stack": [line.stack_of(release)], "suite": "all", "phases": phases}
        audit, folder = Options.from_json({**vars(options), **asked}), history.audit_folder(release)
        try:
            run_audit(audit, folder, history.audit(release) is not None, Listener())
        except StackError as error:  # such as a module of the user's that cannot be imported at this commit
            progress.say(f"{release.name} cannot be audited: {error}")
    return release


def _batches(history: History, releases: list[Release]) -> Iterator[list[Release]]:
    """The runs of releases that have work left. A release that was measured before joins a new neighbour's batch."""

    def is_due(step: tuple[Release, Release]) -> bool:
        comparison = history.comparison(*step)
        return comparison is None or comparison.meta["finished"] is None

    if len(releases) == 1 and not any(timing.release == releases[0].key for timing in history.timings):
        yield releases
    for due, group in itertools.groupby(itertools.pairwise(releases), is_due):
        steps = list(group) if due else []
        for start in range(0, len(steps), MOST_IN_A_BATCH - 1):
            yield [steps[start][0], *(new for _, new in steps[start : start + MOST_IN_A_BATCH - 1])]
