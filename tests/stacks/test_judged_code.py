"""The code that is judged is the code that was asked for."""

import importlib
import json
import os
import shutil
from pathlib import Path

import pytest
from harness import PROJECT, REPLAY, WALKER, compare, envaudit, generated_repository, git, two_stacks

from envaudit.core.errors import UsageError
from envaudit.stacks.copies import require_current_install
from envaudit.stacks.runtime import Workspace

BUILT = (*REPLAY, "--runtime", "venv", "--workers", 1)


def walker(reward):
    return WALKER.format(seconds=0, reward=reward, number=0)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def verdicts(run):
    return [row["behaviour"]["verdict"] for row in run.pairings.values()]


def site_of(stack):
    return next(Path(stack).glob("lib/*/site-packages"))


@pytest.fixture
def interpreters(tmp_path):
    (tmp_path / "work").mkdir()
    return two_stacks(tmp_path)


@pytest.mark.parametrize("target", ["arena:Walker", "arena/__init__.py:Walker", "mine.py:Walker"])
def test_the_folders_copy_does_not_stand_in_for_two_that_differ(target, interpreters, tmp_path):
    for stack, reward in zip(interpreters, (1, 2), strict=True):
        write(site_of(stack), {"arena/__init__.py": walker(reward)})
    write(tmp_path / "work", {"arena/__init__.py": walker(2), "mine.py": "from arena import Walker"})
    run = compare(*interpreters, target, *REPLAY, cwd=tmp_path / "work")
    assert run.status == 2 and "would both import the same arena" in " ".join(run.stderr.split())


def test_a_factory_meets_each_sides_package(interpreters, tmp_path):
    for stack, reward in zip(interpreters, (1, 2), strict=True):
        write(site_of(stack), {"arena/__init__.py": walker(reward), "common.py": ""})
    write(tmp_path / "work", {"mine.py": "import common\nfrom arena import Walker", "common.py": "OURS = 1"})
    run = compare(*interpreters, "mine.py:Walker", *REPLAY, "--budget", 0.05, cwd=tmp_path / "work")
    assert verdicts(run) == ["changed"]


@pytest.fixture
def compiled(interpreters, tmp_path):
    """An interpreter in which the package of the working directory is installed, with an extension."""
    extension = Path(importlib.import_module("_lzma").__file__)
    files = {"arena/__init__.py": f"from arena import _lzma, _version, rules\n{walker(1)}", "arena/rules.py": ""}
    write(tmp_path / "work", {**files, "src/lzma.c": "", ".gitignore": "arena/_version.py\n"})
    os.utime(tmp_path / "work/src/lzma.c", (1e9, 1e9))
    write(site_of(interpreters[0]), {**files, "arena/_version.py": ""})
    shutil.copyfile(extension, site_of(interpreters[0]) / "arena" / extension.name)
    return interpreters[0]


@pytest.mark.parametrize(
    ("edit", "target", "verdict"),
    [
        ("none", "arena:Walker", "identical"),
        ("none", "arena/__init__.py:Walker", "identical"),
        ("harmless", "arena:Walker", "identical"),
        ("harmful", "arena:Walker", "crashed"),
        ("deletion", "arena:Walker", "crashed"),
        ("native", "arena:Walker", None),
    ],
)
def test_a_source_package_has_its_extension_and_its_edits(edit, target, verdict, compiled, tmp_path):
    folder = tmp_path / "work"
    if edit == "deletion":
        (folder / "arena/rules.py").unlink()
    elif edit == "native":
        (folder / "src/lzma.c").write_text("int edited;")
    elif edit != "none":
        (folder / "arena/rules.py").write_text("1 / 0" if edit == "harmful" else "1 / 1")
    run = envaudit("audit", target, "--stack", compiled, "--phases", "probe", "--out", "out", cwd=folder)
    if verdict is None:
        assert run.status == 2 and "src/lzma.c has changed since" in " ".join(run.stderr.split())
    else:
        assert run.rows[target]["verdict"] == verdict, run.stdout


def test_an_edit_below_src_is_not_passed_over(tmp_path, monkeypatch):
    origin = json.dumps({"url": (tmp_path / "work").as_uri(), "dir_info": {}})
    write(tmp_path / "site", {"arena/__init__.py": "", "arena-1.dist-info/direct_url.json": origin})
    write(tmp_path / "work", {"src/arena/__init__.py": "", "mine.py": "import arena"})
    monkeypatch.syspath_prepend(tmp_path / "site")
    workspace = Workspace(tmp_path / "work")
    require_current_install(workspace, ["arena"])
    write(tmp_path / "work", {"src/arena/__init__.py": "EDITED = 1"})
    require_current_install(workspace, ["gymnasium"])
    for module in ("arena", "mine"):
        with pytest.raises(UsageError, match="src/arena has changed"):
            require_current_install(workspace, [module])


@pytest.mark.slow
@pytest.mark.parametrize("base", ["build", "elsewhere"])
def test_a_stale_build_folder_is_not_packed(base, tmp_path):
    folder = tmp_path / "project"
    about = '[project]\nname = "arena"\nversion = "1"\ndependencies = ["gymnasium"]\n'
    about += '[tool.setuptools]\npackages = ["arena"]'
    write(
        folder, {"pyproject.toml": about, "setup.cfg": f"[build]\nbuild_base = {base}", "arena/__init__.py": walker(1)}
    )
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "A step")
    write(folder, {"arena/__init__.py": walker(2), f"{base}/lib/arena/__init__.py": walker(1)})
    os.utime(folder / "arena/__init__.py", (1e9, 1e9))
    assert verdicts(compare("git:HEAD", ".", "arena:Walker", *BUILT, cwd=folder)) == ["changed"]


@pytest.mark.slow
@pytest.mark.parametrize(("reward", "verdict"), [(1, "same"), (2, "changed")])
def test_two_copies_of_a_project_are_each_their_own(reward, verdict, tmp_path):
    for name, source in (("old", walker(1)), ("new", walker(reward))):
        files = {"walker/__init__.py": "", "walker/maze.py": source, "unpacked/maze.py": source, "loose.py": source}
        write(tmp_path / name, {"pyproject.toml": PROJECT, **files})
    write(tmp_path / "new", {"mine.py": "from walker.maze import Walker", "ours.py": "from loose import Walker"})
    targets = ["walker/maze.py", "walker.maze", "unpacked/maze.py", "unpacked.maze", "loose.py", "mine.py", "ours"]
    run = compare(
        "../old", ".", *(f"{target}:Walker" for target in targets), *BUILT, "--budget", 0.1, cwd=tmp_path / "new"
    )
    assert verdicts(run) == [verdict] * len(targets)


@pytest.mark.slow
@pytest.mark.parametrize(("is_forgotten", "verdict"), [(True, "broken"), (False, "same")])
def test_a_commit_that_forgot_a_file_is_broken(is_forgotten, verdict, tmp_path):
    folder = tmp_path / "project"
    generated_repository(folder, 1)
    write(folder, {"walker.py": f"{walker(1)}import extra\n", "extra.py": ""})
    git(folder, "add", "walker.py" if is_forgotten else ".")
    git(folder, "commit", "--message", "Use more")
    write(folder, {"policy.py": "from helper import act", "helper.py": "def act(observation): return 1"})
    run = compare("git:HEAD~1", "git:HEAD", "walker:Walker", "--policy", "policy:act", *BUILT, cwd=folder)
    assert verdicts(run) == [verdict]
