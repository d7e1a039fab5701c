"""Says where top-level modules would be imported from, and what the stack's own copy of each holds."""

from __future__ import annotations

import importlib.util

from envaudit.core.codec import from_json
from envaudit.core.jobs import Job
from envaudit.core.sources import file_digests
from envaudit.core.target import Target
from envaudit.worker import importing
from envaudit.worker.process.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    places = {name: importing.installed_place(name) for name in job.arguments["modules"]}
    for target in job.arguments["targets"]:
        importing.reach(from_json(Target, target))
    origins = {}
    for name, installed in places.items():
        used = importing.place_of(importlib.util.find_spec(name))
        origins[name] = {"folder": used and str(used.parent), "installed": installed and file_digests(installed)}
    journal.report(origins=origins)
