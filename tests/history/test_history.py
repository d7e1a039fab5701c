import json

import pytest
from harness import TESTS, envaudit, generated_repository

from envaudit.core.errors import UsageError
from envaudit.history.asv.catalogue import MODULE, benchmarks_source
from envaudit.history.asv.repository import write_repository
from envaudit.history.lines import parse_line
from envaudit.stacks.families import DEFAULT_FAMILIES, shipped_families
from envaudit.stacks.git import git
from envaudit.store.history import load_history

ROOT = TESTS.parent
QUICK = ("walker:Walker", "--runtime", "venv", "--phases", "replay,perf", "--least-effect", 100)


@pytest.mark.slow
def test_a_range_of_commits(tmp_path):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 4, slowed=3, uninstallable=[1])
    first = envaudit("history", f"{commits[0]}..{commits[2]}", *QUICK, cwd=folder)
    assert first.status == 0 and f"{commits[1][:10]}: building" in first.stdout
    before = load_history(folder / "results/history/project")

    later = envaudit("history", f"{commits[0]}..main", *QUICK, cwd=folder)
    assert later.status == 1 and "step: slower" in later.stdout
    assert (later.stderr.count("Auditing"), later.stderr.count("Comparing")) == (1, 1)
    after = load_history(before.folder)
    assert after.timings[:2] == before.timings
    assert [(timing.release, timing.batch) for timing in after.timings[2:]] == [(c[:10], 2) for c in commits[2:]]
    assert len(list(folder.glob("results/asv/project/results/*/*-envaudit-venv.json"))) == 3

    # What an interruption leaves: a comparison that is not finished.
    path = after.comparison(*after.steps[0]).folder / "comparison.json"
    data = json.loads(path.read_text())
    path.write_text(json.dumps({**data, "meta": {**data["meta"], "finished": None}, "environments": []}))
    resumed = envaudit("history", f"{commits[0]}..{commits[2]}", *QUICK, cwd=folder)
    assert (resumed.status, resumed.stderr.count("Auditing"), resumed.stderr.count("Comparing")) == (0, 0, 1)

    other = envaudit("history", "HEAD~1..HEAD", *QUICK, "--tolerance", 1, "--out", after.folder, cwd=folder)
    assert other.status == 2 and "another tolerance" in other.stderr


@pytest.mark.parametrize(
    ("text", "versions", "words"),
    [
        ("cor", [], "Did you mean core"),
        ("core", ["new"], "not a version"),
        ("main..main", [], "0 commits"),
        ("a..main", [], "no commit"),
    ],
)
def test_mistakes_are_named(text, versions, words, tmp_path, monkeypatch):
    generated_repository(tmp_path / "project", 1)
    monkeypatch.chdir(tmp_path / "project")
    with pytest.raises(UsageError, match=words):
        parse_line(text, versions)


@pytest.mark.parametrize("name", DEFAULT_FAMILIES)
def test_each_release_has_a_dated_lock_of_names_and_versions(name):
    line = parse_line(name, [])
    assert len(line.releases) >= 3
    for release in line.releases:
        assert release.date and f"{line.family.lead}=={release.name}\n" in release.lock
        assert all("==" in each for each in release.lock.splitlines())


def test_the_generated_repository_has_the_same_hashes_anywhere(tmp_path):
    family = shipped_families()["minigrid"]
    here, there = (write_repository(tmp_path / name, "minigrid", family) for name in "ab")
    assert here == there and git(tmp_path / "a", "rev-list", "--reverse", "releases").split() == list(here.values())
    assert "minigrid==3.0.0" in git(tmp_path / "a", "show", "3.0.0:minigrid/requirements.lock")


def test_the_checkouts_benchmarks_are_those_that_authors_get():
    assert (ROOT / "benchmarks" / f"{MODULE}.py").read_text() == benchmarks_source()
