"""Times the import of a target's package, in a process that has loaded no package yet."""

from __future__ import annotations

import time

from envaudit.core.jobs import Job
from envaudit.worker.making import import_timed
from envaudit.worker.process.journal import Journal
from envaudit.worker.process.processes import stay_on_one_core


def run(job: Job, body: bytes, journal: Journal) -> None:
    stay_on_one_core()
    journal.enter("import")
    started = time.process_time()
    journal.report(import_seconds=import_timed(job.subject), import_cpu_seconds=time.process_time() - started)
