"""Tries the imports that warm interpreters are to make, and stops at the first that must not be shared.

Such a module is left for each phase to import after its fork, which is slower and always right.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import random
import threading
import time

import numpy as np

from envaudit.core.jobs import Job
from envaudit.worker.process import processes
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    started = time.process_time()
    failed = []
    for name in job.arguments["modules"]:
        journal.report(unfit=name)
        before = _process_state()
        try:
            importlib.import_module(name)
        except Exception:
            failed.append(name)
        if _process_state() != before:
            return
    journal.report(unfit=None, failed=failed, import_cpu_seconds=time.process_time() - started)


def _process_state() -> tuple[object, ...]:
    """What a fork loses (threads), what it shares (open files, children), and what would leak between targets."""
    threads, descriptors = threading.active_count(), 0
    with contextlib.suppress(OSError):
        threads, descriptors = len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
    numpy_state = [np.asarray(part).tobytes() for part in np.random.get_state()]
    return threads, descriptors, processes.has_children(), os.getcwd(), random.getstate(), numpy_state, np.geterr()
