"""Counts under a real Valgrind, or the processor's counters, through the commands."""

import json
import shutil
import subprocess

import pytest
from harness import envaudit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("valgrind"), reason="there is no Valgrind")]
COUNTING = {"ENVAUDIT_COUNTER": "auto"}
SOURCE = """
import os, threading, time
import gymnasium as gym
import numpy as np
import release

def encode():
    return sum(number * number for number in range(200))

class Healthy(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return encode() % 2, {}
    def step(self, action):
        encode()
        self.more()
        return 0, 0.0, False, False, {}
    def more(self):
        pass

class EncodesTwice(Healthy):
    def more(self):
        if release.NEW:
            encode()

class Sleeps(Healthy):
    def more(self):
        if release.NEW:
            time.sleep(0.001)

class Threaded(Healthy):
    def more(self):
        helper = threading.Thread(target=lambda: [encode() for _ in range(20)])
        helper.start()
        helper.join()

class Unseeded(Healthy):
    def step(self, action):
        return 0, int.from_bytes(os.urandom(1), "big") * np.random.default_rng().random(), False, False, {}

class Fills(Healthy):
    frame = np.zeros(100_000, np.uint8)
    def step(self, action):
        self.frame.fill(1)
        return 0, 0.0, False, False, {}
"""


def counting(*words, cwd, **variables):
    (cwd / "lab.py").write_text(SOURCE)
    return envaudit(*words, "--out", "out", cwd=cwd, variables={**COUNTING, **variables})


def test_counts_decide_and_explain_and_time_sees_what_they_miss(stacks, tmp_path):
    run = counting("compare", *stacks, "lab:Healthy", "lab:EncodesTwice", "lab:Sleeps", cwd=tmp_path)
    healthy, twice, sleeps = (
        run.pairings[f"lab:{name}"]["costs"]["step_seconds"] for name in ("Healthy", "EncodesTwice", "Sleeps")
    )
    assert run.status == 1 and healthy["instructions"]["ratio"] == pytest.approx(1, abs=0.01)
    assert healthy["verdict"] != "slower" and "gains" not in healthy
    assert (twice["verdict"], twice["decided_by"]) == ("slower", "instructions")
    assert twice["ratio"] == pytest.approx(2, abs=0.06) and "lab:encode: 1 call a step, now 2" in run.stdout
    assert (sleeps["verdict"], sleeps["decided_by"], sleeps["instructions"]["verdict"]) == ("slower", "time", "same")
    assert sleeps["waiting"][0] == 0 and sleeps["waiting"][1] > 0.0005
    assert "time.sleep: 0 calls a step, now 1" in run.stdout


def test_an_audit_gives_a_count_only_where_it_means_something(stacks, tmp_path):
    targets = [f"lab:{name}" for name in ("Healthy", "Threaded", "Unseeded", "Fills")]
    run = counting("audit", *targets, "--stack", stacks[0], "--phases", "perf", cwd=tmp_path)
    healthy, threaded, unseeded, fills = (run.rows[name]["measurements"] for name in targets)
    assert healthy["step_instructions"]["value"] == pytest.approx(healthy["reset_instructions"]["value"], rel=0.05)
    assert healthy["steps_per_second"]["value"] * healthy["step_seconds"]["value"] == pytest.approx(1)
    assert "other threads" in threaded["step_instructions"]["missing"] and threaded["reset_instructions"]["value"]
    assert "did not do the same" in unseeded["step_instructions"]["missing"]
    assert fills["step_instructions"]["value"] < 30_000  # not one for each byte


def test_stored_runs_are_compared_by_their_counts(stacks, tmp_path):
    for name, stack in zip(("old", "new"), stacks, strict=True):
        counting("audit", "lab:EncodesTwice", "--stack", stack, "--phases", "replay,perf", cwd=tmp_path)
        (tmp_path / "out").rename(tmp_path / name)
    run = envaudit("compare", "old", "new", "--json", cwd=tmp_path)
    costs = json.loads(run.stdout)["environments"][0]["costs"]
    assert (run.status, costs["step_seconds"]["verdict"]) == (1, "slower")
    assert costs["step_seconds"]["instructions"]["ratio"] == pytest.approx(2, abs=0.06)
    assert costs["reset_seconds"]["instructions"]["verdict"] == "same"


def test_a_count_is_kept_and_a_time_is_not(tmp_path):
    words = ("audit", "Pendulum-v1", "--stack", "core", "--runtime", "venv", "--phases", "perf")
    first = counting(*words, cwd=tmp_path).rows["Pendulum-v1"]
    again = counting(*words, cwd=tmp_path, ENVAUDIT_FRESH="0")
    jobs = [line.split("\t")[2] for line in (again.out / "run-log.txt").read_text().splitlines()]
    assert again.rows["Pendulum-v1"]["counts"] == first["counts"] and "count" not in jobs and "perf" in jobs


def test_bisect_and_history_follow_counts(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=u", "-c", "user.email=u@example.org", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    git("init", "-q", "-b", "main")
    for name, text in (("lab.py", SOURCE), ("requirements.txt", "gymnasium\n"), (".gitignore", "out\nresults\n")):
        (tmp_path / name).write_text(text)
    for number in range(4):
        (tmp_path / "release.py").write_text(f"NEW = {number >= 2}  # {number}\n")
        git("add", ".")
        git("commit", "-qm", f"Step {number}")
    run = counting("bisect", "git:HEAD~3", "git:HEAD", "lab:EncodesTwice", cwd=tmp_path)
    found = json.loads((run.out / "bisection.json").read_text())
    assert found["culprit"]["commit"] == git("rev-parse", "HEAD~1")
    assert all("times the instructions" in trial["detail"] for trial in found["trials"])

    shutil.rmtree(run.out)
    run = counting("history", "HEAD~2..HEAD~1", "lab:EncodesTwice", "--runtime", "venv", cwd=tmp_path)
    assert run.status == 1 and "slower by instructions" in run.stdout
    files = tmp_path.glob("results/asv/*/results/*/*-envaudit-venv*.json")
    old, new = sorted(
        json.loads(file.read_text())["results"]["envaudit_phases.track_step_instructions"][0][0] for file in files
    )
    assert new / old == pytest.approx(2, abs=0.06)
