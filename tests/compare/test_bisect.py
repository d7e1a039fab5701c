import json
import re
import zipfile
from types import SimpleNamespace

import pytest
from harness import PROJECT, REPLAY, WALKER, compare, envaudit, generated_repository, git
from hypothesis import given
from hypothesis import strategies as st

from envaudit.compare.culprits import _has, among_commits, narrow
from envaudit.compare.pairing import Pair
from envaudit.stacks.git import Revision
from envaudit.worker.jobs.listing import FailedImport


@given(st.integers(2, 60), st.data())
def test_the_first_bad_one_lies_in_what_is_returned(count, data):
    first, skipped = data.draw(st.integers(1, count - 1)), data.draw(st.sets(st.integers(1, count)))
    tried = []
    good, bad = narrow(count, lambda index: tried.append(index) or (None if index in skipped else index >= first))
    assert good < first <= bad and set(range(good + 1, bad)) <= skipped
    assert len(set(tried)) == len(tried) and len(set(tried) - skipped) <= count.bit_length()


@pytest.mark.parametrize("is_backward", [False, True])
@pytest.mark.parametrize("is_skipped", [False, True])
def test_a_commit_is_named_only_if_it_was_shown(is_skipped, is_backward, tmp_path):
    commits = generated_repository(tmp_path / "project", 5)

    def shows(spec):
        number = commits.index(spec.revision.commit)
        return None if is_skipped and number == 2 else (number >= 2) != is_backward

    ends = [Revision(tmp_path / "project", commit) for commit in (commits[0], commits[4])]
    culprit = among_commits(SimpleNamespace(shows=shows), *(reversed(ends) if is_backward else ends))
    assert culprit.is_found
    if is_skipped:
        assert culprit.commit is None and sorted(culprit.range.candidates) == sorted(commits[2:4])
        assert culprit.detail.startswith("one of 2 commits") and {"2", "3"} == set(
            re.findall(r"Step (.)", culprit.detail)
        )
    else:
        assert (culprit.commit, culprit.range) == (commits[2], None)


def bisect(*arguments, cwd):
    run = envaudit("bisect", *arguments, "--json", "--out", cwd.parent / f"{cwd.name}-out", cwd=cwd)
    assert run.status == 1, run.stderr
    return json.loads(run.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["changed", "slowed"])
def test_the_planted_commit_of_twenty(tmp_path, plant):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 20, **{plant: 13}, uninstallable=[9])
    (folder / "walker.py").write_text("raise SystemExit('the working tree must play no part')")
    before = git(folder, "status", "--porcelain", "--ignored"), git(folder, "worktree", "list"), git(folder, "reflog")
    target = "walker.py:Walker" if plant == "changed" else "walker:Walker"
    found = bisect(f"git:{commits[0]}", "git:main", target, "--least-effect", 50, "--budget", 0.3, cwd=folder)
    assert (found["culprit"]["commit"], found["culprit"]["untried"]) == (commits[13], [])
    assert found["symptom"] == {"changed": "changed", "slowed": "step_seconds"}[plant]
    assert [trial["name"] for trial in found["trials"] if trial["shows"] is None] == [f"git:{commits[9][:10]}"]
    assert before == (
        git(folder, "status", "--porcelain", "--ignored"),
        git(folder, "worktree", "list"),
        git(folder, "reflog"),
    )


@pytest.mark.slow
def test_an_untracked_factory_meets_the_code_of_each_commit(tmp_path):
    folder = tmp_path / "project"
    generated_repository(folder, 2, changed=1)
    (folder / "mine.py").write_text("from walker import Walker")
    run = compare(
        "git:HEAD~1",
        "git:HEAD",
        "mine.py:Walker",
        "--policy",
        "walker.py:act",
        *REPLAY,
        "--runtime",
        "venv",
        cwd=folder,
    )
    assert run.pairings["mine.py:Walker"]["behaviour"]["verdict"] == "changed"


@pytest.mark.slow
def test_a_branch_is_not_blamed_for_what_main_did_after_it_left(tmp_path):
    folder = tmp_path / "project"
    commits = generated_repository(folder, 3, changed=2)
    git(folder, "checkout", "-b", "feature", commits[1])
    git(folder, "commit", "--allow-empty", "--message", "Harmless")
    culprit = bisect("git:main", "git:feature", "walker:Walker", cwd=folder)["culprit"]
    assert culprit["commit"] == commits[2] and culprit["detail"].startswith("undoing")


@pytest.mark.slow
def test_a_shallow_clone_whose_requirements_name_a_folder(tmp_path):
    source, folder = tmp_path / "source", tmp_path / "clone"
    (source / "inner").mkdir(parents=True)
    git(source, "init", "--initial-branch=main")
    (source / "requirements.txt").write_text("-e ./inner\n")
    (source / "inner" / "pyproject.toml").write_text(PROJECT)
    for reward in (1, 2):
        (source / "inner" / "walker.py").write_text(WALKER.format(seconds=0, reward=reward, number=0))
        git(source, "add", "--all")
        git(source, "commit", "--message", "A step")
    git(source, "branch", "older", "HEAD~1")
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", source.as_uri(), folder)
    run = compare("git:origin/older", "git:HEAD", "walker:Walker", *REPLAY, "--runtime", "venv", cwd=folder)
    assert run.pairings["walker:Walker"]["behaviour"]["verdict"] == "changed"


def write_wheel(folder, name, version, source, requires=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", source)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.slow
def test_the_package_and_then_its_release(tmp_path):
    folder = tmp_path / "project"
    (folder / "wheels").mkdir(parents=True)
    for minor in range(12):
        source = WALKER.format(seconds=0, reward=2 if minor >= 10 else 1, number=minor)
        requires = "Requires-Dist: envaudit-test-bystander>9\n" * (minor in (5, 9))
        write_wheel(folder / "wheels", "envaudit_test_walker", f"1.{minor}", source, requires)
        write_wheel(folder / "wheels", "envaudit_test_bystander", f"1.{minor}", "")
    for name, version in (("old.txt", "1.0"), ("new.txt", "1.11")):
        pins = "".join(f"envaudit-test-{each}=={version}\n" for each in ("walker", "bystander"))
        (folder / name).write_text(f"--find-links wheels\ngymnasium\n{pins}")
    culprit = bisect("old.txt", "new.txt", "envaudit_test_walker:Walker", cwd=folder)["culprit"]
    found = [culprit[key] for key in ("package", "version", "last_without", "untried")]
    assert found == ["envaudit-test-walker", None, "1.8", ["1.9"]]
    assert culprit["range"] == {"after": "1.8", "up_to": "1.10", "candidates": ["1.9", "1.10"]}


def test_an_error_is_known_by_its_type_and_not_by_its_words():
    def lone(error_type, message, side):
        sides = {"old": None, "new": None, side: object()}
        return Pair("A-v0", **sides, kwargs={}, problem=FailedImport("Mine", error_type, message)).lone_behaviour

    assert lone("ModuleNotFoundError", "it is gone", "new").verdict == "inconclusive"
    assert lone("ValueError", "not a ModuleNotFoundError", "new").verdict == "fixed"
    sought = lone("ValueError", "One thing", "old")
    assert [_has(lone(name, "Another", "old"), sought) for name in ("ValueError", "KeyError")] == [True, None]


@pytest.mark.slow
def test_compare_names_the_package_of_each_change_by_itself(tmp_path):
    folder = tmp_path / "project"
    (folder / "wheels").mkdir(parents=True)
    imports = "import envaudit_test_idle\nfrom envaudit_test_prize import PRIZE\nfrom envaudit_test_pace import PACE\n"
    for minor in range(4):
        sources = {
            "walker": imports + WALKER.format(seconds="PACE", reward="PRIZE", number=minor),
            "prize": f"PRIZE = {2 if minor >= 2 else 1}",
            "pace": f"PACE = {4e-4 if minor else 5e-5}",
            "idle": "",
            "bystander": "",
        }
        for name, source in sources.items():
            write_wheel(folder / "wheels", f"envaudit_test_{name}", f"1.{minor}", source)
    for name, version in (("old.txt", "1.0"), ("new.txt", "1.3")):
        pins = "".join(f"envaudit-test-{each}=={version}\n" for each in sources)
        (folder / name).write_text(f"--find-links wheels\ngymnasium\n{pins}")
    asked = ("old.txt", "new.txt", "envaudit_test_walker:Walker", "--runtime", "venv", "--least-effect", 100)
    run = compare(*asked, cwd=folder)
    (row,) = run.pairings.values()
    assert row["causes"] == {
        "behaviour": [{"package": "envaudit-test-prize", "old": "1.0", "new": "1.3", "release": "1.2"}],
        "step_seconds": [{"package": "envaudit-test-pace", "old": "1.0", "new": "1.3"}],
    }
    assert "cause: envaudit-test-prize 1.0 -> 1.3 (first in 1.2)" in run.stdout and "bystander" not in run.stderr
    assert "envaudit-test-pace 1.0 -&gt; 1.3 | fails |" in (run.out / "summary.md").read_text()
    (row,) = compare(*asked, *REPLAY, "--no-causes", cwd=folder).pairings.values()
    assert "causes" not in row


@pytest.mark.slow
@pytest.mark.parametrize(
    "guilty", [["walker"], ["engine"], ["frame"], ["walker", "engine"], ["frame", "engine"]], ids="+".join
)
def test_a_package_is_named_although_the_others_bounds_hold_it_in_place(guilty, tmp_path):
    """The old walker needs an old engine, and the new walker a new frame. A fourth package is only imported."""
    folder = tmp_path / "project"
    (folder / "wheels").mkdir(parents=True)
    imports = "import envaudit_test_dormant, envaudit_test_engine as engine, envaudit_test_frame as frame\n"
    for minor in range(4):
        prize = {name: int(name in guilty and minor >= 2) for name in ("walker", "engine", "frame")}
        reward = f"{prize['walker']} + engine.prize() + frame.prize()"
        bound = "envaudit-test-frame>=1.3" if minor else "envaudit-test-engine<1.1"
        source = imports + WALKER.format(seconds=0, reward=reward, number=minor)
        write_wheel(folder / "wheels", "envaudit_test_walker", f"1.{minor}", source, f"Requires-Dist: {bound}\n")
        write_wheel(folder / "wheels", "envaudit_test_dormant", f"1.{minor}", "")
        for name in ("engine", "frame"):
            write_wheel(folder / "wheels", f"envaudit_test_{name}", f"1.{minor}", f"def prize(): return {prize[name]}")
    for name, version in (("old.txt", "1.0"), ("new.txt", "1.3")):
        pins = "".join(f"envaudit-test-{each}=={version}\n" for each in (*prize, "dormant"))
        (folder / name).write_text(f"--find-links wheels\ngymnasium\n{pins}")
    run = compare("old.txt", "new.txt", "envaudit_test_walker:Walker", "--runtime", "venv", *REPLAY, cwd=folder)
    (row,) = run.pairings.values()
    causes = [{"package": f"envaudit-test-{name}", "old": "1.0", "new": "1.3", "release": "1.2"} for name in guilty]
    assert row["causes"] == {"behaviour": causes}
    assert guilty != ["engine"] or "dormant" not in run.stderr
