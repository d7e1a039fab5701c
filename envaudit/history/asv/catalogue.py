"""The benchmarks that asv is given. It takes higher as worse, so all are counts, seconds or bytes."""

from dataclasses import dataclass

from envaudit.audit.checks import TABLE
from envaudit.audit.rows import Row
from envaudit.core import protocol
from envaudit.training.results import SECONDS_TO, STEP_TIME, STEPS_TO

MODULE = "envaudit_phases"
VERSION = f"envaudit-{protocol.VERSION}"
"""asv drops the results of another version, and by default would not notice a change in how we measure."""
FAILURES = "failures"
OF_TRAINING = (STEP_TIME, STEPS_TO, SECONDS_TO)
FRAME_TIME = "recorder_frame_seconds"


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
    def line(self) -> str:
        return f'{self.function} = entry("{self.name}")'


ENTRIES = {
    entry.name: entry
    for entry in (
        *(Entry(phase.name, FAILURES, phase.asv_title) for phase in TABLE if phase.asv_title),
        Entry("step_seconds", "seconds", "Time of a step"),
        Entry("reset_seconds", "seconds", "Time of a reset"),
        Entry("make_seconds", "seconds", "Time to make"),
        Entry("import_seconds", "seconds", "Time to import"),
        Entry("peak_memory_bytes", "bytes", "Peak memory"),
        Entry(STEP_TIME, "seconds", "Time of a training step"),
        Entry(STEPS_TO, "steps", "Training steps to the reward threshold"),
        Entry(SECONDS_TO, "seconds", "Training time to the reward threshold"),
        Entry(FRAME_TIME, "seconds", "The recorder's time for a frame of 16 copies"),
    )
}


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
