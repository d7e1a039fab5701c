"""Tries the imports that warm interpreters are to make, and stops at the first that must not be shared.

Such a module is left for each phase to import after its fork, which is slower and always right.
"""

from __future__ import annotations

import importlib
import os
import random
import time
from dataclasses import dataclass

import numpy as np

from envaudit.core.jobs import Status
from envaudit.worker.job import Job, Phase
from envaudit.worker.process import processes


@dataclass(frozen=True)
class Vetted:
    importing: str | None = None
    """The last module that was tried."""
    failed: tuple[str, ...] | None = None
    """Those that raised. None unless all were tried and none was unfit."""


@dataclass(frozen=True)
class VetJob(Job[Vetted]):
    modules: tuple[str, ...]

    def run(self, phase: Phase[Vetted]) -> None:
        started = time.process_time()
        failed = []
        for name in self.modules:
            phase.report(Vetted(importing=name))
            before = _process_state()
            try:
                importlib.import_module(name)
            except Exception:
                failed.append(name)
            if _process_state() != before:
                return
        phase.report(Vetted(failed=tuple(failed)))
        phase.journal.report_status(Status(import_cpu_seconds=time.process_time() - started))


def _process_state() -> tuple[object, ...]:
    """What a fork loses (threads), what it shares (open files, children), and what would leak between targets."""
    threads, descriptors = processes.count_threads(), processes.count_descriptors()
    numpy_state = [np.asarray(part).tobytes() for part in np.random.get_state()]
    return threads, descriptors, processes.has_children(), os.getcwd(), random.getstate(), numpy_state, np.geterr()
