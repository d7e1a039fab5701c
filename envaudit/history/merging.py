"""Joins the shards of a history."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envaudit.core.errors import UsageError
from envaudit.core.files import reading, writing
from envaudit.history.conditions import codes_of, conditions_of
from envaudit.history.lines import in_order as releases_in_order
from envaudit.history.outcome import Outcome
from envaudit.history.results import History, Timing, load_history
from envaudit.runs.claim import claim
from envaudit.runs.conditions.inputs import Code
from envaudit.runs.folder import DONE, HISTORY, HISTORY_FILES
from envaudit.runs.shards import in_order, joined_meta


def merge_histories(folders: Sequence[Path], out: Path) -> Outcome:
    parts = list(map(load_history, folders))
    parts = in_order(parts, lambda part: conditions_of(part.meta), lambda part: (part.folder / DONE).exists(), _code_of)
    if (out / HISTORY).exists():
        raise UsageError(f"{out} holds a history already; give a different --out")
    timings: list[Timing] = []
    patterns = ("audits/*", "comparisons/*", "trainings/*/*")
    # Two shards have the release at which they meet. Each of these folders takes its own ledger along.
    sources = {
        str(folder.relative_to(part.folder)): folder
        for part in parts
        for pattern in patterns
        for folder in part.folder.glob(pattern)
    }
    with claim(out, HISTORY_FILES) as held, writing(out):
        held.require(*sources)
        for name, folder in sources.items():
            shutil.copytree(folder, out / name)
        for part in parts:
            earlier = max((timing.batch for timing in timings), default=0)
            timings += [replace(timing, batch=timing.batch + earlier) for timing in part.timings]
        # A release that one machine could not install, and another could, counts as installed.
        found = [release for part in parts for release in part.releases]
        found.sort(key=lambda release: release.problem is None)
        history = History(out, joined_meta(parts), releases_in_order(found), tuple(timings))
        history.save()
    outcome = Outcome(history, list(history.releases))
    ends = history.comparison(history.releases[0], history.releases[-1]) if len(outcome.installed) > 2 else None
    problems = [line for part in parts for line in (part.folder / DONE).read_text(encoding="utf-8").splitlines()]
    return replace(outcome, ends=ends, problems=[*outcome.gaps, *dict.fromkeys(problems)])


def _code_of(history: History) -> Code:
    with reading(history.folder):
        return functools.reduce(Code.joined, codes_of(history), Code())
