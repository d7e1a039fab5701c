"""Times the import of a target's package, in a process that has loaded no package yet."""

from __future__ import annotations

import importlib
import time
from dataclasses import dataclass

from envaudit.core.jobs import Status
from envaudit.worker.importing import reach
from envaudit.worker.job import Job, Phase
from envaudit.worker.process.processes import stay_on_one_core


@dataclass(frozen=True)
class ImportTime:
    import_seconds: float | None = None


class ImportTimeJob(Job[ImportTime]):
    def run(self, phase: Phase[ImportTime]) -> None:
        stay_on_one_core()
        phase.journal.enter("import")
        reach(phase.subject)
        started, cpu_started = time.perf_counter(), time.process_time()
        importlib.import_module(phase.subject.package)
        phase.report(ImportTime(time.perf_counter() - started))
        phase.journal.report_status(Status(import_cpu_seconds=time.process_time() - cpu_started))
