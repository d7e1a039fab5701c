"""Runs a reproducer as its reader would: in a new interpreter that has none of our code."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from envaudit.core.jobs import Job
from envaudit.worker.process import processes
from envaudit.worker.process.journal import Journal

_TAIL_BYTES = 16_000


def run(job: Job, body: bytes, journal: Journal) -> None:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
    variables.update(job.arguments["secrets"])
    folders = [job.subject.folder, *sys.path] if job.subject.folder else sys.path
    variables["PYTHONPATH"] = os.pathsep.join(folders)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        script = os.path.join(folder, "the-reproducer.py")
        with open(script, "wb") as file:
            file.write(body)
        status = subprocess.run([sys.executable, script], env=variables, stderr=errors).returncode
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
        said = errors.read().decode(errors="replace")
    journal.report(status=status, said=said, diagnosis_cpu_seconds=processes.children_cpu_seconds())
