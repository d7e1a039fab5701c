"""One history, kept over several days by a command without arguments."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from harness import COMMAND, PROJECT, WALKER, envaudit, generated_repository, git, outcome_of

from envaudit.history.levels import levels_of
from envaudit.history.results import load_history

pytestmark = pytest.mark.slow

CONFIG = 'targets = {}\nruntime = "venv"\nphases = "replay,perf"\nleast_effect = 100\nbudget = 0.3\n'
SECOND = "class Second(Walker): pass\n"


def commit(folder, message, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    git(folder, "add", "--all", ":!results", ":!out")
    git(folder, "commit", "--message", message)


def walker(seconds, reward):
    return WALKER.format(seconds=seconds, reward=reward, number=0) + SECOND


def night(folder, cache, *prefix):
    """Each has a cache of its own, as a hosted runner has."""
    variables = {**os.environ, "ENVAUDIT_CACHE": str(cache)}
    done = subprocess.run([*prefix, *COMMAND, "history"], cwd=folder, env=variables, capture_output=True, text=True)
    return outcome_of(done.returncode, done.stdout, done.stderr, folder)


@pytest.mark.skipif(not shutil.which("setarch"), reason="setarch, which pretends another kernel, is not installed")
def test_three_days(tmp_path):
    folder = tmp_path / "monday"
    generated_repository(folder, 1)
    git(folder, "tag", "v1.0")
    commit(folder, "Track it", walker_py=walker(5e-5, 1), envaudit_toml=CONFIG.format(["walker:Walker"]))
    assert night(folder, tmp_path / "1").status == 0

    folder = folder.rename(tmp_path / "tuesday")
    commit(folder, "Add a README", README_md="Walk!")
    commit(folder, "Think longer", walker_py=walker(4e-4, 1))
    tuesday = (folder, tmp_path / "2", "setarch", "--uname-2.6")
    run = night(*tuesday)
    assert run.status == 1 and "step: slower" in run.stdout and "envaudit accept results/history/monday" in run.stdout
    assert run.stderr.count("Auditing") == 1 and "Not measured again: 1 commit" in run.stdout
    stored = folder / "results/history/monday"
    assert (stored / "summary.md").read_text().startswith("## envaudit history: failed")
    assert ElementTree.parse(stored / "junit.xml").getroot().get("failures") == "1"
    assert night(*tuesday).status == 1  # running it again settles nothing
    assert envaudit("accept", stored, "--reason", "It plans ahead now", cwd=folder).status == 0
    commit(folder, "Accept it")
    run = night(*tuesday)
    assert run.status == 0 and "accepted: It plans ahead now" in run.stdout and "Auditing" not in run.stderr

    folder = folder.rename(tmp_path / "wednesday")
    stored, wednesday = folder / "results/history/monday", (folder, tmp_path / "3")
    targets = CONFIG.format(["walker:Walker", "walker:Second"])
    commit(folder, "Pay more", walker_py=walker(4e-4, 2), envaudit_toml=targets)
    run = night(*wednesday)
    assert run.status == 1 and "walker:Second  changed" in run.stdout and "slower" not in run.stdout
    envaudit("accept", stored, "walker:Walker", "--reason", "Better pay", cwd=folder)
    assert night(*wednesday).status == 1
    envaudit("accept", stored, "--reason", "Better pay", cwd=folder)
    assert night(*wednesday).status == 0
    commit(folder, "Pay and think yet more", walker_py=walker(3e-3, 3))
    run = night(*wednesday)
    assert run.status == 1 and "walker:Walker  changed  step slower\n" in run.stdout
    commit(folder, "Take it back", walker_py=walker(4e-4, 2))
    run = night(*wednesday)
    assert run.status == 0 and "a later commit has undone it" in run.stdout

    assert os.listdir(stored.parent) == ["monday"] and len(list(folder.glob("results/asv/*/results/*/"))) == 1
    history = load_history(stored)
    assert history.releases[0].label == "v1.0" and len(history.meta["machines"]) == 2
    comparisons = {new.key: history.comparison(old, new) for old, new in history.steps}
    line = list(levels_of(history, comparisons)["walker:Walker", "{}"]["step_seconds"].values())
    assert [level.is_start for level in line] == [True] + [False] * 7 and line[3].is_joined
    assert line[2].measurement.value == line[1].measurement.value  # the README
    assert envaudit("site", cwd=folder).status == 0
    (page,) = folder.glob("results/site/environments/walker-walker-*")
    assert "It plans ahead now" in page.read_text()


def test_a_file_outside_the_package_is_a_change_if_the_environment_reads_it(tmp_path):
    folder = tmp_path / "project"
    generated_repository(folder, 1)
    reading = walker(0, 'float(open("prize.txt").read())')
    commit(
        folder,
        "Read it",
        walker_py=reading,
        prize_txt="1",
        notes_txt="",
        pyproject_toml=PROJECT + 'readme = "notes.txt"',
    )
    commit(folder, "Write notes", notes_txt="They are in the wheel's metadata.")
    commit(folder, "Pay more", prize_txt="2")
    asked = ("walker:Walker", "--runtime", "venv", "--phases", "replay", "--budget", 0.1, "--json")
    result = json.loads(envaudit("history", "HEAD~2..HEAD", *asked, cwd=folder).stdout)
    assert ["same_as" in release for release in result["releases"]] == [False, True, False]
    assert [step["fails"] for step in result["comparisons"]] == [True]
    assert envaudit("history", "HEAD~2..HEAD~1", *asked, cwd=folder).status == 0
    assert envaudit("history", "HEAD~1..HEAD", *asked, cwd=folder).status == 1


def test_a_commit_lists_its_own_environments_and_a_pin_keeps_its_stack(tmp_path):
    folder = tmp_path / "project"
    generated_repository(folder, 1)
    venv = ("--runtime", "venv")
    run = envaudit("list", "--stack", "git:main", *venv, cwd=folder)
    assert run.status == 2 and "no environment of its own" in run.stderr
    registered = 'gym.register("Walk-v0", "walker:Walker")\n'
    commit(folder, "Register it", walker_py=walker(0, 1) + registered)
    assert envaudit("list", "--stack", "git:main", *venv, cwd=folder).stdout.split()[::3] == ["Walk-v0"]

    assert envaudit("pin", "Walk-v0", "--stack", folder, *venv, cwd=folder).status == 0
    assert json.loads((folder / "envaudit.pin.json").read_text())["environments"][0]["stack"] == "."
    assert envaudit("verify", *venv, cwd=folder).status == 0
    (folder / "walker.py").write_text(walker(0, 2) + registered)
    run = envaudit("verify", *venv, cwd=folder)
    assert run.status == 1 and "Walk-v0  changed" in run.stdout


def test_it_goes_on_when_its_last_commit_no_longer_installs_and_audits_a_new_module(tmp_path):
    folder, engine = tmp_path / "project", tmp_path / "engine"
    generated_repository(engine, 1)
    folder.mkdir()
    git(folder, "init")
    config = 'targets = {}\nimports = {}\nruntime = "venv"\nphases = "reuse"\nbudget = 0.1\n'
    commit(folder, "Begin", requirements_txt=str(engine), envaudit_toml=config.format(["walker:Walker"], []))
    assert envaudit("history", cwd=folder).status == 0
    (engine / "walker.py").write_text(walker(0, 1))
    commit(folder, "The engine has moved", requirements_txt=str(engine.rename(tmp_path / "moved")))
    run = envaudit("history", cwd=folder)
    assert run.status == 2 and "can no longer be installed" in run.stderr

    leaky = walker(0, 1).replace("self.steps = 0", "self.steps = getattr(self, 'steps', 0) % 7")
    more = config.format(["walker:Walker", "Leak-v0"], ["leak"])
    commit(folder, "Add one", leak_py=leaky + 'gym.register("Leak-v0", "leak:Walker")', envaudit_toml=more)
    run = envaudit("history", cwd=folder)
    assert run.status == 1 and "Leak-v0  newly found leaky" in run.stdout and "no longer" not in run.stderr
    assert os.listdir(folder / "results/history") == ["project"]
