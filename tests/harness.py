"""Runs the real command, as a user would."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).parent
ZOO = TESTS / "zoo"
COMMAND = [sys.executable, "-m", "envaudit"]
REPLAY = ("--phases", "replay")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text(encoding="utf-8"))

    @property
    def rows(self):
        return {row["id"]: row for row in self.results["environments"]}


def envaudit(*arguments, cwd, variables=None):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env={**os.environ, **(variables or {})})
    assert "Traceback" not in done.stderr and "ENVAUDIT_DEBUG" not in done.stderr, done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr, Path(cwd, "out"))


def audit(*arguments, cwd, variables=None):
    return envaudit("audit", "--path", ZOO, "--out", "out", *arguments, cwd=cwd, variables=variables)


def start_audit(*arguments, cwd, variables=None):
    command = [*COMMAND, "audit", "--path", ZOO, "--out", "out", *arguments]
    variables = {**os.environ, **(variables or {})}
    return subprocess.Popen(list(map(str, command)), cwd=cwd, env=variables, stderr=subprocess.PIPE, text=True)


def processes_marked(mark):
    """The processes that inherited the environment variable ENVAUDIT_TEST_MARK=mark."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            if f"ENVAUDIT_TEST_MARK={mark}\0".encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            continue
    return found


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def zoo_answers():
    return json.loads((ZOO / "answers.json").read_text())
