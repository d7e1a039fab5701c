"""Stops `audit` and `history` at random moments, and looks at what they leave."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

from harness import COMMAND, eventually, generated_repository, processes_marked

from envaudit.audit.results import load_run, load_trace
from envaudit.compare.results import load_comparison
from envaudit.history.results import load_history
from envaudit.stacks.docker.engine import Label, connect

IDS = ("CartPole-v1", "MountainCar-v0", "Pendulum-v1", "FrozenLake-v1")
GRACE_SECONDS = 10


def audit_command(folder, runtime):
    folder.mkdir()
    return ["audit", *IDS, "--stack", "gymnasium", "--phases", "replay,perf", "--resume", "--runtime", runtime]


def history_command(folder, runtime):
    first = generated_repository(folder, 3)[0]
    return [
        "history",
        f"{first}..main",
        "walker:Walker",
        "--phases",
        "replay,perf",
        "--least-effect",
        "100",
        "--runtime",
        runtime,
    ]


def finished_rows(out):
    """Reads every file there. Returns a name for each row and each timing."""
    found = set()
    for path in out.rglob("*"):
        where = path.parent.relative_to(out)
        if path.name == "results.json":
            rows = load_run(path.parent).rows
            assert len({row.key for row in rows}) == len(rows)
            found |= {("audit", where, row.id) for row in rows}
            found |= {("perf", where, row.id) for row in rows if "perf" in row.phases}
            assert all(load_trace(path.parent, row.slug) for row in rows)
        elif path.name == "comparison.json":
            rows = load_comparison(path.parent).rows
            found |= {("behaviour", where, row.id) for row in rows}
            found |= {("perf", where, row.id) for row in rows if row.costs["step_seconds"].ratio}
        elif path.name == "history.json":
            found |= {("perf", timing.batch, timing.id) for timing in load_history(path.parent).timings}
        elif path.suffix == ".json":
            json.loads(path.read_text())
        elif path.suffix == ".csv":
            assert len({len(line) for line in csv.reader(path.read_text().splitlines())}) == 1
        elif path.suffix == ".xml":
            ElementTree.parse(path)
    return found


def run_for(seconds, stop, command, folder):
    """Returns whether it was still running by then. It resumes what is in the folder's `out`."""
    out = folder.with_suffix(".out")
    before, variables = finished_rows(out), {**os.environ, "ENVAUDIT_TEST_MARK": str(folder), "ENVAUDIT_FRESH": "1"}
    with folder.with_suffix(".log").open("w+") as log:
        process = subprocess.Popen(
            [*COMMAND, *command, "--out", out], cwd=folder, env=variables, stdout=log, stderr=log
        )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(stop)
        status = process.wait(60)
        eventually(lambda: not processes_marked(str(folder)), GRACE_SECONDS)
        log.seek(0)
        said = log.read()
    assert status in (0, 130, -stop) and "Traceback" not in said, said
    if "docker" in command:
        ours = {"label": f"{Label.HOST_PROCESS}={process.pid}"}
        eventually(lambda: not connect().containers(all=True, filters=ours), GRACE_SECONDS)
    after = finished_rows(out)
    assert before <= after, said
    for stage in ("audit", "behaviour", "perf"):
        announced = len(re.findall(rf"^\[{stage} ", said, re.MULTILINE))
        new = after if stage == "behaviour" else after - before  # a row is played again if it is still to be timed
        assert sum(row[0] == stage for row in new) >= announced, said
    return status != 0


def kill_at_random(kills, rng, make_command, runtime, folder):
    """A run that gets to its end must have the rows of an unbroken one. Then the next begins."""
    command, out = make_command(folder, runtime), folder.with_suffix(".out")
    started = time.monotonic()
    run_for(900, signal.SIGKILL, command, folder)
    longest, whole = time.monotonic() - started, finished_rows(out)
    shutil.rmtree(out)
    while kills:
        stop = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
        if run_for(seconds := rng.uniform(0.3, longest), stop, command, folder):
            kills -= 1
        else:
            assert finished_rows(out) == whole
            shutil.rmtree(out)
            longest = max(seconds, longest * 0.8)
    run_for(900, signal.SIGKILL, command, folder)
    assert finished_rows(out) == whole
