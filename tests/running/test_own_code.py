from pathlib import Path

import pytest

from envaudit.running.own_code import code_of, own_digests
from envaudit.running.settings import Settings
from envaudit.stacks.spec import parse_stack

FILES = {
    "pkg/__init__.py": "import os, physics\nfrom . import deep\nENTRY = 'levels.maze:Maze'\n",
    "pkg/deep/inner.py": "not Python (",
    "physics.py": "import pkg",
    "levels/maze.py": "",
    "plots.py": "import pkg",
    "pyproject.toml": "",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("target", ["pkg:make", "pkg.deep.inner:Maze-v0", "physics.py:make"])
@pytest.mark.parametrize("edited", FILES)
def test_an_edit_counts_where_the_target_can_reach_it(target, edited):
    before = own_digests(options := Settings(targets=(target,)))
    Path(edited).write_text(FILES[edited] + "\n# edited")
    assert (own_digests(options) == before) == (edited in ("plots.py", "pyproject.toml"))


def test_a_registered_id_and_fixed_files_are_no_own_code():
    assert own_digests(Settings(targets=("CartPole-v1", "classic/chess_v6", "Mini*"))) == []
    assert own_digests(Settings(targets=("pkg:make",)), set(map(Path.resolve, map(Path, FILES)))) == []


@pytest.mark.parametrize("stack", [".", ".[extra]"])
@pytest.mark.parametrize("digest", [code_of])
def test_a_project_counts_by_its_python(stack, digest):
    before = digest(Settings(), [parse_stack(stack)])
    Path("job.log").touch()
    assert digest(Settings(), [parse_stack(stack)]) == before
    Path("plots.py").write_text("")
    assert digest(Settings(), [parse_stack(stack)]) != before
