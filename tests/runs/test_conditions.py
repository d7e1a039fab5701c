"""A result rests on the files that were really used, however they were reached, and on no others."""

import os
import sys
from contextlib import chdir, closing
from pathlib import Path

import pytest

from envaudit.runs.conditions import opens
from envaudit.runs.conditions.inputs import UNSETTLED, Code, Input, Inputs, Kind, shown, state_of
from envaudit.runs.plan import make_plan, warmed
from envaudit.runs.session import Session
from envaudit.runs.settings import Settings
from envaudit.worker.jobs.probe import ProbeJob

USES = {
    "opens": ("open('level.txt').read()", "level.txt"),
    "loads_an_array": ("np.fromfile('level.txt', np.uint8)", "level.txt"),
    "reads_elsewhere": ("Path('../elsewhere/weights.txt').read_text()", "../elsewhere/weights.txt"),
    "misses_a_file": ("Path('override.json').exists()", "override.json"),
    "lists_a_folder": ("sorted(glob.glob('levels/*.txt'))", "levels/new.txt"),
    "computes_an_import": ("importlib.import_module('hel' + 'per')", "helper.py"),
    "misses_a_module": ("importlib.util.find_spec('plugin')", "plugin.py"),
    "read_while_imported": ("SETTINGS", "settings.txt"),
    "reads_natively": ("libc = ctypes.CDLL(None); libc.close(libc.open(b'levels/one.txt', 0))", "levels/one.txt"),
    "starts_a_program": ("subprocess.run('cd levels; cat one.*', shell=True)", "levels/one.txt"),
    "starts_a_python": ("subprocess.run([sys.executable, '-c', 'import helper'])", "helper.py"),
    "dies_of_a_file": ("open('level.txt').read(); os.abort()", "level.txt"),
    "reads_in_a_fork": ("os.fork() or (open('level.txt'), os._exit(0)); os.wait()", "level.txt"),
    "keeps_a_log": ("os.path.exists('steps.csv'); open('steps.csv', 'a').write('.')", None),
    "edits_meanwhile": ("open('level.txt').read(); subprocess.run('echo >> level.txt', shell=True)", None),
}
HEAD = """import ctypes, glob, importlib.util, os, subprocess, sys
from pathlib import Path
import gymnasium as gym
import numpy as np
with open("settings.txt") as file:
    SETTINGS = file.read()
"""
FILES = (
    "level.txt",
    "levels/one.txt",
    "helper.py",
    "settings.txt",
    "../elsewhere/weights.txt",
    "plots.py",
    "notes.txt",
)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """A session, and for each factory what a probe of it rests on."""
    folder = tmp_path_factory.mktemp("conditions") / "project"
    folder.mkdir()
    for name in FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("1")
    factories = (f"def {name}():\n    {use}\n    return gym.make('CartPole-v1')\n" for name, (use, _) in USES.items())
    (folder / "uses.py").write_text(HEAD + "".join(factories))
    options = Settings(targets=tuple(f"uses:{name}" for name in USES), workers=1)
    with chdir(folder), Session(options, print) as session:
        subjects = {subject.target.name: subject for subject in warmed(session, make_plan(session).subjects)}

        def inputs_of(name):
            with session.watching([subjects[name]]) as seen:
                session.run(subjects[name], ProbeJob(), 1)
            return seen.inputs

        yield session, inputs_of


@pytest.mark.parametrize("name", [name for name, (_, file) in USES.items() if file])
def test_an_edit_of_what_was_used_is_a_change_and_any_other_is_none(name, watched):
    session, inputs_of = watched
    inputs, file = inputs_of(name), Path(USES[name][1])
    for other in ("plots.py", "notes.txt", f"new_{name}.py"):
        Path(other).write_text(f"# {name}")
    was_there = file.exists()
    if was_there:
        os.utime(file)
    assert session.tracker.changed(inputs) == []
    stored, _ = Code.of(inputs).inputs()
    file.write_text(f"'{name}'")
    (changed,) = session.tracker.changed(stored)
    assert file.stem in shown(changed) or changed == Input(Kind.LISTING, file.parent.absolute())
    if was_there:
        file.write_text("1")
    else:
        file.unlink()


def test_an_output_is_no_input(watched):
    session, inputs_of = watched
    inputs = inputs_of("keeps_a_log")
    inputs.add(inputs_of("keeps_a_log"))
    Path("steps.csv").unlink()
    assert session.tracker.changed(inputs) == [] and not inputs.unseen


def test_a_file_that_is_edited_during_the_run_never_holds(watched):
    session, inputs_of = watched
    assert [used.path.name for used in session.tracker.changed(inputs_of("edits_meanwhile"))] == ["level.txt"]


def test_two_states_of_one_file_never_hold():
    used, inputs = Input(Kind.FILE, Path("level.txt")), Inputs()
    for state, joined in (("a", "a"), ("a", "a"), ("b", UNSETTLED), ("a", UNSETTLED)):
        inputs.add(Inputs({used: state}))
        assert inputs.states[used] == joined


def test_stored_names_hold_no_folder_and_no_digest_of_a_secret(watched, tmp_path, monkeypatch):
    session, _ = watched
    monkeypatch.setenv("HOME", str(home := tmp_path / "alice"))
    (home / "private").mkdir(parents=True)
    files = [home / "private" / "maze.txt", Path("password.txt").absolute(), Path(".env").absolute()]
    for file in files:
        file.write_text("hunter2")
    code = Code.of(inputs := session.tracker.of_files(files))
    assert "alice" not in str(code) and "private" not in str(code) and code.inputs() == (inputs, [])
    assert list(code.files.values()).count(state_of(Kind.FILE, files[0])) == 1


@pytest.mark.parametrize(
    ("theirs", "differing"),
    [
        (Code({"env.py": "a", "only_there.txt": "c"}, builds={"numpy": "2"}), []),
        (Code({"env.py": "b"}), ["env.py"]),
        (Code({"plugin.py": "c"}), ["plugin.py"]),
        (Code(installed={"walker": "2"}), ["walker"]),
        (Code({"pkg/maze.py (00000002)": "d"}), []),
        (Code({"pkg/maze.py (00000002)": "e"}), ["pkg/maze.py"]),
    ],
)
def test_shards_must_have_seen_the_same(theirs, differing):
    ours = Code({"env.py": "a", "pkg/maze.py (00000001)": "d"}, {".": "plugin"}, {"walker": "1"}, {"numpy": "1"})
    assert list(ours.against(theirs)) == differing


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")
@pytest.mark.parametrize("has_inotify", [True, False])
def test_without_the_kernels_word_every_file_counts(has_inotify, tmp_path, monkeypatch):
    for name in ("read.xml", "unread.xml"):
        (tmp_path / name).write_text("1")
        os.utime(tmp_path / name, (0, 0))
    if not has_inotify:
        monkeypatch.setattr(opens.ctypes, "CDLL", lambda name: object())
    heard = []
    with closing(opens.Opens()) as kernel:
        kernel.cover(tmp_path, tmp_path)
        with kernel.telling(heard.append):
            (tmp_path / "read.xml").read_text()
            (tmp_path / "output.xml").write_text("1")
    assert {Path(access.path).stem for access in heard} == ({"read"} if has_inotify else {"read", "unread"})
