"""Reads the code blocks of the README and the docs, and prepares the project in which their commands are run."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import TESTS, git
from logbook import write_series

ROOT = TESTS.parent
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]


@dataclass(frozen=True)
class Command:
    text: str
    statuses: tuple[int, ...]
    """0, unless the page's comment beside the command says `exits 1` or `exits 0 or 1`."""


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def file_name(self):
        """A block that opens with a comment such as `# patch.toml` is a file for the commands below it."""
        named = re.match(r"# ([\w.]+\.\w+)\n", self.text)
        return named[1] if named else None

    @property
    def commands(self):
        if self.language != "sh":
            return []
        commands = []
        for line in filter(None, self.text.splitlines()):
            text, _, comment = line.partition("  #")
            stated = re.search(r"exits (\d( or \d)?)", comment)
            commands.append(Command(text.strip(), tuple(map(int, stated[1].split(" or "))) if stated else (0,)))
        return commands


def blocks_of(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [Block(language, text) for language, text in found]


_PYPROJECT = """[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
[project]
name = "my_pkg"
version = "1.0"
description = "The reader's project"
dependencies = ["gymnasium"]
optional-dependencies = { box2d = [], mujoco = [] }
"""
_MY_PKG = """import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv
gym.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv")
def make_env(api_key=None):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: {factor} * reward)
class Leaky(CartPoleEnv):
    def step(self, action):
        self.gravity += 0.001
        return super().step(action)
"""
_TRAIN = """import sys
from pathlib import Path
from logbook import write_series
write_series(Path(sys.argv[sys.argv.index("--logdir") + 1]), {"rewards/iter": [500] * 25})
"""
_EVALUATE = """def evaluate(episodes, results):
    for seed, won, total, steps in episodes:
        results.append(won)
"""


def prepare_project(folder):
    """Everything that the pages assume their reader has. The reward of `my_pkg` changes in the last commit."""
    _commit(folder, {"pyproject.toml": _PYPROJECT, "my_pkg.py": _MY_PKG.format(factor=1)}, "v1.0", "v1.2.3")
    _commit(folder, {"my_pkg.py": _MY_PKG.format(factor=2)})
    _commit(folder / "their-repo", {"evaluate.py": _EVALUATE}, "v1.2")
    for source in (ROOT / "Makefile", ROOT / "examples/gusty/gusty.py", TESTS / "logbook.py"):
        shutil.copy(source, folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    gait = folder / "examples/mujoco/experiment.toml"  # slow/test_experiments.py plays all its seeds
    gait.write_text(gait.read_text().replace("seeds = 40", "seeds = 4"))
    shutil.copytree(TESTS / "data/run-schema-1", folder / "results/published/audit")
    shutil.copy(TESTS / "data/policy-schema-1.npz", folder / "policy.npz")
    write_series(folder / "logs", {"rewards/iter": [500] * 25})
    (folder / "configs.yaml").write_text("full: {Isaac-Ant: {lower_thresholds: {reward: 100}}}")
    (folder / "train.py").write_text(_TRAIN)
    (folder / "envaudit.toml").write_text('runtime = "venv"\n')  # or each stack would become a Docker image
    (folder / ".venv").mkdir()  # make then finds its set-up done
    (folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (folder / ".venv/.installed").touch()


def _commit(folder, files, *tags):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", *files)
    git(folder, "commit", "--message", "Change the files")
    for tag in tags:
        git(folder, "tag", tag)


def run_in_shell(command, folder, home):
    """asv keeps its machine file in the home folder, so it gets one of its own."""
    variables = {**os.environ, "MY_KEY": "open-sesame", "ENVAUDIT_RUNTIME": "venv"}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for name in ("MAKEFLAGS", "ARGS"):  # those of `make test ARGS=...` are not meant for the pages' `make`
        variables.pop(name, None)
    if command.startswith("asv "):
        variables.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        variables.setdefault("XDG_CONFIG_HOME", str(Path.home() / ".config"))
        variables["HOME"] = str(home)
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=variables,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
