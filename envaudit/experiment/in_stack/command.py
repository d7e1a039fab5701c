"""Runs an experiment's command, where it can import `envaudit.hooks` and reports the files that it uses."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from pathlib import Path

from envaudit.core.accesses import Use
from envaudit.core.jobs import Job
from envaudit.core.secrets import is_secret_name
from envaudit.core.text import filled
from envaudit.hooks.evidence import HIDDEN_VARIABLE
from envaudit.worker.commands import run_command
from envaudit.worker.process import watching
from envaudit.worker.process.journal import Journal

_PACKAGE = Path(__file__).resolve().parents[2]
_WATCHED_PYTHON = re.compile(r"python3? (?!(-\w+ )*-\w*[EIS])")
"""With one of these options it would not run our `sitecustomize`."""


def run(job: Job, body: bytes, journal: Journal) -> None:
    given, skipped = job.arguments, watching.ours()
    os.chdir(given["start"])
    with tempfile.TemporaryDirectory() as ours, open(given["log"], "ab") as log:
        watch = watching.Watch(watching.appender(log.fileno()), skipped)
        watch.note_named(filled(word, given["values"]) for word in (*given["command"], *given["variables"].values()))
        if not _WATCHED_PYTHON.match(" ".join(given["command"])):
            watch.note(Use.PROGRAM)
        hidden = _hidden(given["secrets"], given["home"])
        os.environ.update(given["variables"], ENVAUDIT_WATCH=json.dumps([given["log"], sys.prefix, skipped]))
        os.environ[HIDDEN_VARIABLE] = json.dumps(hidden)
        Path(ours, "envaudit").symlink_to(_PACKAGE)  # the package alone, without what is installed beside it
        paths = [str(Path(__file__).with_name("startup")), *given["paths"], ours]
        run_command(given["command"], given["values"], paths, Path(given["values"]["out"]), journal, hidden)


def _hidden(secrets: list[str], home: str) -> list[list[str]]:
    inherited = [value for name, value in os.environ.items() if is_secret_name(name) and len(value) >= 8]
    texts = sorted({*secrets, *(value for value in inherited if not os.path.isabs(value))}, key=len, reverse=True)
    return [*([text, "****"] for text in texts), [home, "~"]]
