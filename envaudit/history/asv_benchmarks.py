"""The benchmarks that asv is given, and a history's numbers for each.

asv takes higher as worse, so all that it runs are counts, seconds or bytes.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envaudit.audit.checks import PHASES, TABLE
from envaudit.audit.rows import Row
from envaudit.core import protocol
from envaudit.core.secrets import publishable
from envaudit.history.levels import levels_of
from envaudit.history.results import History
from envaudit.training.results import RETURN, SECONDS_TO, STEP_TIME, STEPS_TO

MODULE = "envaudit_phases"
VERSION = f"envaudit-{protocol.VERSION}"
"""asv drops the results of another version, and by default would not notice a change in how we measure."""
FAILURES, COUNT = "failures", "instructions"
OF_TRAINING = (STEP_TIME, STEPS_TO, SECONDS_TO)
FRAME_TIME = "recorder_frame_seconds"
Values = dict[tuple[str, str], Sequence[float]]
"""By entry and environment."""


@dataclass(frozen=True)
class Entry:
    name: str
    """A phase, or a measurement."""
    unit: str
    title: str

    @property
    def function(self) -> str:
        return f"track_{self.name}"

    @property
    def full_name(self) -> str:
        return f"{MODULE}.{self.function}"

    @property
    def line(self) -> str:
        return f'{self.function} = entry("{self.name}")'


_ENTRIES = (
    *(Entry(phase.name, FAILURES, phase.asv_title) for phase in TABLE if phase.asv_title),
    Entry("step_seconds", "seconds", "Time of a step"),
    Entry("reset_seconds", "seconds", "Time of a reset"),
    Entry("make_seconds", "seconds", "Time to make"),
    Entry("step_instructions", COUNT, "Instructions of a step"),
    Entry("reset_instructions", COUNT, "Instructions of a reset"),
    Entry("make_instructions", COUNT, "Instructions to make"),
    Entry("import_seconds", "seconds", "Time to import"),
    Entry("peak_memory_bytes", "bytes", "Peak memory"),
    Entry(STEP_TIME, "seconds", "Time of a training step"),
    Entry(STEPS_TO, "steps", "Training steps to the reward threshold"),
    Entry(SECONDS_TO, "seconds", "Training time to the reward threshold"),
    Entry(FRAME_TIME, "seconds", "The recorder's time for a frame of 16 copies"),
)
ENTRIES = {entry.name: entry for entry in _ENTRIES}
RETURN_ENTRY = Entry(RETURN, "return", "Return of the training (higher is better)")
"""It is exported for its graph, and is no benchmark: `asv continuous` would fail a commit that learns better."""


def benchmarks_source() -> str:
    head = '"""asv entries. Each runs a phase of envaudit in the stack of the commit that asv has checked out."""'
    lines = "\n".join(entry.line for entry in ENTRIES.values())
    return f"{head}\n\nfrom envaudit.asv_entries import entry\n\n{lines}\n"


def failures_of(row: Row, phase: str) -> int | None:
    """None where the phase did not run."""
    if row.not_run or phase not in row.phases:
        return None
    if phase == "check":
        return None if row.check.status == "skipped" else int(row.check.status in ("fail", "timeout"))
    return sum(finding.phase in (("gen", phase) if phase == "replay" else (phase,)) for finding in row.findings)


def parameter(target_id: str, kwargs: dict[str, Any]) -> str:
    shown = publishable({"id": target_id, "kwargs": kwargs})
    return f"{shown['id']} {json.dumps(shown['kwargs'], sort_keys=True)}" if kwargs else str(shown["id"])


def values_of(history: History) -> dict[str, Values]:
    """By the release's key."""
    values: dict[str, Values] = defaultdict(dict)
    for release in history.installed:
        if release.same_as:
            values[release.key] = {key: found for key, found in values[release.same_as].items() if key[0] in PHASES}
        for row in (row for audit in history.audits(release) for row in audit.rows):
            for entry in ENTRIES.values():
                if entry.unit == FAILURES and (count := failures_of(row, entry.name)) is not None:
                    values[release.key][entry.name, parameter(row.id, row.kwargs)] = [count]
        for training in history.trainings(release):
            trained = f"{training.id} ({training.trainer})" if training.trainer else training.id
            for name in (*OF_TRAINING, RETURN):
                if samples := training.measurement(name).samples:
                    values[release.key][name, parameter(trained, training.kwargs)] = samples
    comparisons = {new.key: found for old, new in history.steps if (found := history.comparison(old, new))}
    for (_, kwargs), by_name in levels_of(history, comparisons).items():
        for name, line in by_name.items():
            for (key, target_id), level in line.items():
                values[key][name, parameter(target_id, json.loads(kwargs))] = level.measurement.samples
    return values
