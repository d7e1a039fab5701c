"""Runs a reproducer as its reader would: in a new interpreter that has none of our code."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from envaudit.core.jobs import Status
from envaudit.worker.job import Job, Phase
from envaudit.worker.process import processes

_TAIL_BYTES = 16_000


@dataclass(frozen=True)
class Exit:
    status: int | None = None
    said: str = ""
    """The end of its standard error."""


@dataclass(frozen=True)
class ScriptJob(Job[Exit]):
    """The body is the script."""

    secrets: dict[str, str]

    def run(self, phase: Phase[Exit]) -> None:
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONHASHSEED"}
        variables.update(self.secrets)
        folders = [phase.subject.folder, *sys.path] if phase.subject.folder else sys.path
        variables["PYTHONPATH"] = os.pathsep.join(folders)
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
            script = os.path.join(folder, "the-reproducer.py")
            with open(script, "wb") as file:
                file.write(phase.body)
            status = subprocess.run([sys.executable, script], env=variables, stderr=errors).returncode
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
            said = errors.read().decode(errors="replace")
        phase.report(Exit(status, said))
        phase.journal.report_status(Status(diagnosis_cpu_seconds=processes.children_cpu_seconds()))
