"""Runs a user's command with the stack's interpreter."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from envaudit.core.jobs import Ending, Failure
from envaudit.core.text import clean, filled
from envaudit.worker.failures import Unusable
from envaudit.worker.journal import Journal

OUTPUT = "output.txt"


def run_command(
    words: Sequence[str], values: Mapping[str, str], paths: Sequence[str], folder: Path, journal: Journal
) -> None:
    """Each of `values` stands for its `{name}` in the words, and is the variable ENVAUDIT_NAME. No shell is used."""
    command = [filled(word, values) for word in words]
    if command[0] in ("python", "python3"):
        command[0] = sys.executable
    variables = {**os.environ, **{f"ENVAUDIT_{name.upper()}": value for name, value in values.items()}}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables.get("PATH", os.defpath)])
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, variables.get("PYTHONPATH")]))
    with (folder / OUTPUT).open("w+b") as output:
        try:
            status = subprocess.call(command, env=variables, stdout=output, stderr=output)
        except OSError as error:
            raise Unusable(f"the command {command[0]} cannot be started: {error.strerror}") from error
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
        last = output.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status:
        journal.report(failure=asdict(Failure(Ending.DIED, clean(f"the command exited with {status}: {last}"))))
