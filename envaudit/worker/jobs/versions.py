"""Says what a stack is made of."""

from __future__ import annotations

import platform

from envaudit.core.jobs import Job
from envaudit.worker import packages
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    journal.report(packages={**packages.versions(), "python": platform.python_version()})
