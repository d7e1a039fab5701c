"""Runs an experiment's command, where it can import `envaudit.hooks` and reports the files that it uses."""

from __future__ import annotations

import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from envaudit.core.accesses import Use
from envaudit.core.secrets import is_secret_name
from envaudit.core.text import filled
from envaudit.hooks.evidence import HIDDEN_VARIABLE
from envaudit.worker.commands import run_command
from envaudit.worker.job import Job, NoFacts, Phase
from envaudit.worker.process import watching

_PACKAGE = Path(__file__).resolve().parents[2]
_WATCHED_PYTHON = re.compile(r"python3? (?!(-\w+ )*-\w*[EIS])")
"""With one of these options it would not run our `sitecustomize`."""


@dataclass(frozen=True)
class CommandJob(Job[NoFacts]):
    command: tuple[str, ...]
    values: dict[str, str]
    """What stands for each `{name}` in the command."""
    variables: dict[str, str]
    start: str
    """The folder that it starts in."""
    paths: list[str]
    log: str
    """The file to which its processes add the files that they use."""
    secrets: list[str]
    home: str

    def run(self, phase: Phase[NoFacts]) -> None:
        skipped = watching.ours()
        os.chdir(self.start)
        with tempfile.TemporaryDirectory() as ours, open(self.log, "ab") as log:
            watch = watching.Watch(watching.appender(log.fileno()), skipped)
            watch.note_named(filled(word, self.values) for word in (*self.command, *self.variables.values()))
            if not _WATCHED_PYTHON.match(" ".join(self.command)):
                watch.note(Use.PROGRAM)
            hidden = _hidden(self.secrets, self.home)
            os.environ.update(self.variables, ENVAUDIT_WATCH=json.dumps([self.log, sys.prefix, skipped]))
            os.environ[HIDDEN_VARIABLE] = json.dumps(hidden)
            Path(ours, "envaudit").symlink_to(_PACKAGE)  # the package alone, without what is installed beside it
            paths = [str(Path(__file__).with_name("startup")), *self.paths, ours]
            run_command(self.command, self.values, paths, Path(self.values["out"]), phase.journal, hidden)


def _hidden(secrets: list[str], home: str) -> list[list[str]]:
    inherited = [value for name, value in os.environ.items() if is_secret_name(name) and len(value) >= 8]
    texts = sorted({*secrets, *(value for value in inherited if not os.path.isabs(value))}, key=len, reverse=True)
    return [*([text, "****"] for text in texts), [home, "~"]]
