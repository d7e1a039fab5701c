"""Runs the real command, as a user would."""

import json
import math
import os
import subprocess
import sys
import sysconfig
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import warm

from envaudit.audit.checks import PHASES
from envaudit.recorder.library.video import find_programs
from envaudit.trajectory.encoding import Encoder

TESTS = Path(__file__).parent
ZOO = TESTS / "zoo"
COMMAND = [sys.executable, "-m", "envaudit"]
REPLAY = ("--phases", "replay")
UNTIMED = ("--phases", "reuse,siblings,aliasing,notes")
ALL_UNTIMED = ("--phases", ",".join(phase for phase in PHASES if phase not in ("check", "perf")))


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
    def pairings(self):
        rows = json.loads((self.out / "comparison.json").read_text(encoding="utf-8"))["environments"]
        return {row["id"].removeprefix("versions:"): row for row in rows}

    @property
    def rows(self):
        return {row["id"]: row for row in self.results["environments"]}


def envaudit(*arguments, cwd, variables=None):
    words, all_variables = list(map(str, arguments)), {**os.environ, **(variables or {})}
    if "PYTHONPATH" in (variables or {}):  # which a warm interpreter has read already
        done = subprocess.run([*COMMAND, *words], cwd=cwd, capture_output=True, text=True, env=all_variables)
    else:
        done = warm.run(words, cwd, all_variables)
    return outcome_of(done.returncode, done.stdout, done.stderr, cwd)


def outcome_of(status, stdout, stderr, cwd):
    assert "Traceback" not in stderr and "ENVAUDIT_DEBUG" not in stderr, stderr
    return Outcome(status, stdout, stderr, Path(cwd, "out"))


def asv(*arguments, cwd, runtime="venv"):
    """asv keeps its machine file in the home folder, so it gets one of its own."""
    home = os.path.expanduser("~")
    variables = {
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_CONFIG_HOME": f"{home}/.config",
        **os.environ,
        "HOME": str(cwd.parent),
        "ENVAUDIT_RUNTIME": runtime,
    }
    done = subprocess.run(
        [sys.executable, "-m", "asv", *arguments], cwd=cwd, env=variables, capture_output=True, text=True
    )
    assert "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done


def audit(*arguments, cwd, variables=None):
    return envaudit("audit", "--path", ZOO, "--out", "out", *arguments, cwd=cwd, variables=variables)


def start_audit(*arguments, cwd, variables=None):
    command = [*COMMAND, "audit", "--path", ZOO, "--out", "out", *arguments]
    variables = {**os.environ, **(variables or {})}
    return subprocess.Popen(list(map(str, command)), cwd=cwd, env=variables, stderr=subprocess.PIPE, text=True)


def run_reproducer(script, python=sys.executable, cwd="/", variables=None):
    """Its exit status, as its reader would get it."""
    variables = {**os.environ, **(variables or {})}
    return subprocess.run([python, script], cwd=cwd, env=variables, stdout=subprocess.DEVNULL, timeout=300).returncode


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


def zoo_answers(name="answers.json"):
    return json.loads((ZOO / name).read_text())


def audit_depth_zoo(folder, *arguments, answers=None):
    """The rows of its cases. Those with reset options are audited apart."""
    rows, answers = {}, answers or zoo_answers("depth-answers.json")
    for number, given in enumerate(dict.fromkeys(json.dumps(each.get("reset_options")) for each in answers)):
        targets = [each["target"] for each in answers if json.dumps(each.get("reset_options")) == given]
        options = ("--reset-options", given) if json.loads(given) else ()
        (place := folder / str(number)).mkdir()
        rows.update(audit(*targets, "--import", "depthzoo", *ALL_UNTIMED, *options, *arguments, cwd=place).rows)
    return rows


def depth_mistakes(rows):
    """Each case whose verdict, cause or note is not the known one, or lacks its reproducer."""
    mistakes = {}
    for answer in (each for each in zoo_answers("depth-answers.json") if each["target"] in rows):
        row = rows[answer["target"]]
        found = [(finding["cause"], bool(finding["reproducer"])) for finding in row["findings"]]
        # A lambda cannot be pickled, and a seed need not matter to a lock.
        notes = [note for note in row["notes"] if note["kind"] not in ("copy-refused", "seed-has-no-effect")]
        found += [(note["kind"], "reproducer" in note) for note in notes]
        wanted = [(name, True) for name in (answer["cause"], answer["note"]) if name]
        if (row["verdict"], found) != (answer["verdict"], wanted):
            mistakes[answer["target"]] = (row["verdict"], found, row["not_run"])
    return mistakes


def audit_zoo(folder, *arguments, answers=None):
    """The rows of its cases. Only those that hang get a short timeout, lest a slow machine fail others."""
    rows = {}
    for hangs, timeout in ((True, 4), (False, 180)):
        if targets := [each["target"] for each in answers or zoo_answers() if (each["verdict"] == "timeout") == hangs]:
            options = ("--import", "faultzoo", *ALL_UNTIMED, "--memory-mb", 600, "--timeout", timeout, *arguments)
            rows.update(audit(*targets, *options, cwd=folder).rows)
    assert len(rows) == len(answers or zoo_answers())
    return rows


def zoo_mistakes(rows):
    """Each case whose API, verdict, cause or field is not the known one, or whose finding has no reproducer."""
    mistakes = {}
    for answer in (each for each in zoo_answers() if each["target"] in rows):
        row = rows[answer["target"]]
        wanted = [(answer["cause"] or "unknown", answer["field"], True)] * (answer["verdict"] != "identical")
        found = [(f["cause"], f["field"] and f["field"].split("[")[0], bool(f["reproducer"])) for f in row["findings"]]
        if (row["description"]["api"], row["verdict"], found) != (answer["api"], answer["verdict"], wanted):
            mistakes[answer["target"]] = (row["verdict"], found, row["not_run"])
    return mistakes


def two_stacks(folder):
    """OLD and NEW for zoo/versions.py: interpreters that see our own packages, and a `release` each."""
    for name in ("old", "new"):
        venv.create(folder / name, symlinks=True)
        (site,) = (folder / name).glob("lib/*/site-packages")
        (site / "shared.pth").write_text(f"{sysconfig.get_path('purelib')}\n{ZOO}\n")
        (site / "release.py").write_text(f"NEW = {name == 'new'}\n")
    return str(folder / "old"), str(folder / "new")


def compare(*arguments, cwd):
    return envaudit("compare", *arguments, "--out", "out", cwd=cwd)


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


PROJECT = """[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[project]
name = "walker"
version = "1.0"
description = "A generated project"
dependencies = ["gymnasium"]
"""
WALKER = """import time
import gymnasium as gym
class Walker(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {{}}
    def step(self, action):
        self.steps += 1
        end = time.perf_counter() + {seconds}
        while time.perf_counter() < end:
            pass
        return self.steps, {reward} * float(action), self.steps == 20, False, {{}}
def act(observation):
    return 1
NUMBER = {number}
"""


def generated_repository(folder, commits, changed=None, slowed=None, uninstallable=()):
    """A project whose reward, or speed, changes at the commits with these numbers. Returns the commits."""
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    for number in range(commits):
        seconds, reward = 4e-4 if number >= (slowed or commits) else 5e-5, 2 if number >= (changed or commits) else 1
        (folder / "walker.py").write_text(WALKER.format(seconds=seconds, reward=reward, number=number))
        (folder / "pyproject.toml").write_text(PROJECT + "?" * (number in uninstallable))
        git(folder, "add", "--all")
        git(folder, "commit", "--message", f"Step {number}")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def same(left, right):
    """Whether two columns, or batches of them, have equal values, shapes and dtypes."""
    encode = Encoder(math.inf).encode
    return encode(dict(left) if isinstance(left, dict) else left) == encode(
        dict(right) if isinstance(right, dict) else right
    )


def samples(name):
    """Other projects' files, which are not ours to ship. ENVAUDIT_SAMPLES names their folder."""
    folder = Path(os.environ.get("ENVAUDIT_SAMPLES") or TESTS / "samples", name)
    if not folder.is_dir():
        pytest.skip("the sample files are not here")
    return folder


def needs_ffmpeg():
    return pytest.mark.skipif(not find_programs(), reason="there is no ffmpeg")


def decoded(path, width, height):
    """Every frame of a video."""
    command = [find_programs()[0], "-loglevel", "error", "-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    return np.frombuffer(subprocess.run(command, capture_output=True).stdout, np.uint8).reshape(-1, height, width, 3)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
