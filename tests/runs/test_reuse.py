"""What is kept for a later run comes back only while all that it rests on is the same."""

from dataclasses import replace
from pathlib import Path

import pytest

from envaudit.core.accesses import Use
from envaudit.core.target import Target
from envaudit.runs.conditions.tracker import Tracker
from envaudit.runs.reuse import Answer, Reuse
from envaudit.runs.session import Subject
from envaudit.runs.settings import Settings
from envaudit.runs.userfiles import UserFiles
from envaudit.stacks.spec import StackSpec
from envaudit.stacks.venv import VenvStack

MAZE = Target("Maze-v0", "gymnasium", "Maze-v0", "mazes")


def a_run(target=MAZE, venv="one", checkout_key="", **options):
    """Its reuse, and the place of its answer."""
    settings = Settings(**options)
    files = UserFiles.of(settings)
    stack = VenvStack(StackSpec("mazes"), Path(venv, "bin", "python"), files.workspace)
    reuse = Reuse(settings, Tracker(files.workspace), files)
    reuse.add_stack(stack, files.workspace, checkout_key)
    return reuse, reuse.place_of([Subject(stack, target)], "audit")


def recalled(**changes):
    reuse, place = a_run(**changes)
    return reuse.recall(place)


@pytest.fixture(autouse=True)
def kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENVAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ENVAUDIT_FRESH", raising=False)
    (tmp_path / "level.txt").write_text("1")
    inputs = Tracker(UserFiles.of(Settings()).workspace).of_files([tmp_path / "level.txt"])
    answer = Answer({"steps": [1, 2.5]}, {"trace": b"\0"}, inputs=replace(inputs, unseen={Use.NATIVE}))
    reuse, place = a_run()
    reuse.keep(place, answer)
    return answer


def test_an_answer_comes_back_whole_until_its_file_is_edited(kept):
    answer = recalled()
    assert answer.reused and replace(answer, reused=None) == kept
    Path("level.txt").write_text("2")
    assert recalled() is None


@pytest.mark.parametrize(
    "change",
    [
        {"venv": "two"},
        {"checkout_key": "another commit"},
        {"target": replace(MAZE, kwargs={"size": 3})},
        {"tolerance": 0.1},
        {"fresh": True},
    ],
)
def test_other_conditions_find_nothing(change):
    assert recalled(**change) is None


@pytest.mark.parametrize("target", [replace(MAZE, folder="."), replace(MAZE, kwargs={"map": "level"})])
def test_what_names_a_file_of_the_users_has_no_place(target):
    assert a_run(target)[1] is None


def test_an_answer_on_the_users_own_code_drops_the_earlier_one(kept):
    reuse, place = a_run()
    reuse.keep(place, replace(kept, inputs=replace(kept.inputs, has_own_code=True)))
    assert recalled() is None
