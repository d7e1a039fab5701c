"""Runs the upstream checker of the target's API."""

from __future__ import annotations

import random
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict

from envaudit.core.jobs import Job
from envaudit.core.results import Check
from envaudit.core.text import clean
from envaudit.worker.adapters import Stopwatch
from envaudit.worker.failures import describe
from envaudit.worker.journal import Journal
from envaudit.worker.making import Workshop


def run(job: Job, body: bytes, journal: Journal) -> None:
    # Warnings count from `make` on. Those of an import would come and go with what was imported before.
    workshop = Workshop(job, journal, time.process_time)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        env = workshop.make()
        try:
            with warnings.catch_warnings(record=True):
                checker = env.checker()
        except ImportError as error:
            result = Check("skipped", f"the checker cannot be imported: {describe(error)}")
        else:
            journal.enter("check")
            result = _check(checker, workshop.watch) if checker else Check("skipped", "this API has no checker")
    if result.status == "pass" and caught:
        result = Check("warnings", clean(caught[0].message), len(caught))
    journal.report(check=asdict(result), environment_seconds=workshop.watch.seconds)


def _check(checker: Callable[[], None], watch: Stopwatch) -> Check:
    random.seed(0)  # PettingZoo's test picks among masked moves with it
    try:
        watch.time(checker)
    except BaseException as error:
        return Check("fail", describe(error))
    return Check("pass")
