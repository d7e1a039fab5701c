"""Runs the user's training command with the stack's interpreter."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from envaudit.core.jobs import Ending, Failure, Job
from envaudit.core.text import clean
from envaudit.worker.failures import Unusable
from envaudit.worker.journal import Journal

OUTPUT = "output.txt"


def run_command(job: Job, journal: Journal) -> None:
    given, folder = job.arguments, Path(job.arguments["folder"])
    values = {"logdir": str(folder), "seed": str(given["seed"]), "target": job.subject.id}
    values["steps"] = str(given["total_steps"])
    command = [
        re.sub(rf"\{{({'|'.join(values)})\}}", lambda match: values[match[1]], word) for word in given["command"]
    ]
    if command[0] in ("python", "python3"):
        command[0] = sys.executable
    variables = {**os.environ, **{f"ENVAUDIT_{name.upper()}": value for name, value in values.items()}}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables.get("PATH", os.defpath)])
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*given["paths"], variables.get("PYTHONPATH")]))
    elsewhere = given["logs"] and Path(given["logs"])
    earlier = set(elsewhere.rglob("*tfevents*")) if elsewhere else set()
    journal.report(command_started=time.time())
    with (folder / OUTPUT).open("wb") as output:
        try:
            status = subprocess.call(command, env=variables, stdout=output, stderr=output)
        except OSError as error:
            raise Unusable(f"the command {command[0]} cannot be started: {error.strerror}") from error
    for file in set(elsewhere.rglob("*tfevents*")) - earlier if elsewhere else ():
        if not file.absolute().is_relative_to(folder):
            copy = folder / file.relative_to(elsewhere)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    if status:
        with (folder / OUTPUT).open("rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
            last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
        journal.report(failure=asdict(Failure(Ending.DIED, clean(f"the command exited with {status}: {last}"))))
