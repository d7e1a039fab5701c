"""Runs an experiment's command, where it can import `envaudit.hooks`."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from envaudit.core.jobs import Job
from envaudit.worker.commands import run_command
from envaudit.worker.journal import Journal


def run(job: Job, body: bytes, journal: Journal) -> None:
    given, out = job.arguments, Path(job.arguments["values"]["out"])
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(given["start"])
    os.environ.update(given["variables"])
    with tempfile.TemporaryDirectory() as ours:  # the package alone, without what is installed beside it
        Path(ours, "envaudit").symlink_to(Path(__file__).resolve().parents[2])
        run_command(given["command"], given["values"], [*given["paths"], ours], out, journal)
