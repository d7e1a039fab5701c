"""Trains with the user's command, and gathers the logs that it writes."""

from __future__ import annotations

import shutil
import time
from pathlib import Path

from envaudit.core.jobs import Job
from envaudit.worker.commands import run_command
from envaudit.worker.process.journal import Journal


def train(job: Job, journal: Journal) -> None:
    given, folder = job.arguments, Path(job.arguments["folder"])
    values = {"logdir": str(folder), "seed": str(given["seed"]), "target": job.subject.id}
    elsewhere = given["logs"] and Path(given["logs"])
    earlier = set(elsewhere.rglob("*tfevents*")) if elsewhere else set()
    journal.report(command_started=time.time())
    run_command(given["command"], {**values, "steps": str(given["total_steps"])}, given["paths"], folder, journal)
    for file in set(elsewhere.rglob("*tfevents*")) - earlier if elsewhere else ():
        if not file.absolute().is_relative_to(folder):
            copy = folder / file.relative_to(elsewhere)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
