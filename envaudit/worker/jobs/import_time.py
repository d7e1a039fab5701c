"""Times the import of a target's package, in a process that has loaded no package yet."""

from __future__ import annotations

import importlib
import time
from dataclasses import dataclass

from envaudit.core.jobs import Status
from envaudit.worker.importing import reach
from envaudit.worker.job import Job, Phase
from envaudit.worker.process.clock import OwnClock
from envaudit.worker.process.processes import stay_on_core


@dataclass(frozen=True)
class ImportTime:
    import_seconds: float | None = None


@dataclass(frozen=True)
class ImportTimeJob(Job[ImportTime]):
    core: int | None = None

    def run(self, phase: Phase[ImportTime]) -> None:
        stay_on_core(self.core)
        phase.journal.enter("import")
        reach(phase.subject)
        clock, cpu_started = OwnClock(), time.process_time()
        importlib.import_module(phase.subject.package)
        phase.report(ImportTime(clock()))
        phase.journal.report_status(Status(import_cpu_seconds=time.process_time() - cpu_started))
