"""Runs the same plays under several variations, each in a fork of one moment, so that all have the same addresses."""

from __future__ import annotations

import os
import signal
import time
from typing import Any

from envaudit.core import frames
from envaudit.core.causes import Cause
from envaudit.core.jobs import Job
from envaudit.core.variations import REPLY, Variation
from envaudit.worker import child, processes
from envaudit.worker.journal import Journal
from envaudit.worker.phases import rollout
from envaudit.worker.pins.sources import pin_sources
from envaudit.worker.supervisor import reply_of


def run(job: Job, body: bytes, journal: Journal) -> None:
    variations = list(map(_variation, job.arguments["variations"]))
    journals = [Journal.create() for _ in variations]
    gates = [os.pipe() for _ in variations]
    # Nothing is allocated between the forks. Each then waits for its turn.
    for index in range(len(variations)):
        if os.fork() == 0:
            os.read(gates[index][0], 1)
            _vary(job, body, variations[index], journals[index])
    for own, (_, gate) in zip(journals, gates):
        started = time.monotonic()
        os.write(gate, b"!")
        status = os.wait()[1]
        journal.write(frames.pack(REPLY, reply_of(own, status, None, "", time.monotonic() - started).to_message()))
    journal.report(diagnosis_cpu_seconds=processes.children_cpu_seconds())


def _variation(data: dict[str, Any]) -> Variation:
    sites = None if data["sites"] is None else tuple(data["sites"])
    return Variation(data["source"] and Cause(data["source"]), data["key"], sites, data["pins_threads"])


def _vary(job: Job, body: bytes, variation: Variation, journal: Journal) -> None:
    def work() -> None:
        sites = pin_sources(variation)
        try:
            rollout.run(job, body, journal)
        finally:
            journal.report(sites=sites())

    signal.setitimer(signal.ITIMER_REAL, job.arguments["seconds"])  # a pin can hang what waits for a clock or a thread
    child.finish(work, journal)
