import hashlib
import json
import subprocess

import pytest
from harness import COMMAND, envaudit, git
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core.errors import UsageError
from envaudit.experiment.instrument import Edit, instrument, plan_changes, revision_of

MAIN = "import os\n\n\ndef run():\n    x = 1\n    x = 1\n    return x\n"
GOOD = Edit(1, "main.py", "import os\n", "after", "import sys\n")


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "repo"
    folder.mkdir()
    (tmp_path / "outside.py").write_text("a = 1\n")
    (folder / "main.py").write_text(MAIN)
    (folder / "dos.py").write_bytes(b"# coding: latin-1\r\n# \xe9\r\na = 1\r\nb = 2")
    (folder / "link.py").symlink_to(tmp_path / "outside.py")
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "First")
    return folder


def state_of(repo):
    return git(repo, "status", "--porcelain"), git(repo, "worktree", "list"), git(repo, "branch", "--all")


def test_a_patch_keeps_every_other_byte_and_its_diff_is_recorded(repo, tmp_path):
    edits = '[[edit]]\nfile = "dos.py"\nanchor = "a = 1\\nb"\nreplace = "a = 3\\nc = 0\\nb"\n'
    edits += '[[edit]]\nfile = "main.py"\nanchor = "    return x"\nbefore = """\n    x += 1\n"""\n'
    (tmp_path / "patch.toml").write_bytes(edits.replace("\n", "\r\n").encode("utf-8-sig"))
    (repo / "main.py").write_text("uncommitted")
    before = state_of(repo)
    command = [*COMMAND, "instrument", "repo", "patch.toml", "--dry-run"]
    diff = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert state_of(repo) == before
    mark = json.loads(envaudit("instrument", "repo", "patch.toml", "--out", "out", "--json", cwd=tmp_path).stdout)
    out = tmp_path / "out"
    assert (out / "dos.py").read_bytes() == b"# coding: latin-1\r\n# \xe9\r\na = 3\r\nc = 0\r\nb = 2"
    assert (out / "main.py").read_text() == MAIN.replace("    return", "    x += 1\n    return")
    assert (mark["commit"], mark["diff_sha256"]) == (git(repo, "rev-parse", "HEAD"), hashlib.sha256(diff).hexdigest())
    assert (repo / "main.py").read_text() == "uncommitted" and state_of(repo)[::2] == before[::2]
    subprocess.run(["git", "apply", "--reverse"], input=diff, cwd=out, check=True)
    assert git(out, "diff") == ""
    for source, place, words in (
        ("out", "b", "already patched"),
        ("repo", "out", "already"),
        ("repo", "repo/b", "inside"),
    ):
        run = envaudit("instrument", source, "patch.toml", "--out", place, cwd=tmp_path)
        assert run.status == 2 and words in run.stderr and (out / "main.py").exists()


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("main.py", "x = 1", "replace", "x = 2"), r"'x = 1'.*2 matches \(lines 5, 6\)"),
        (("main.py", "x = .", "replace", "x = 2"), "0 matches"),
        (("main.py", "return x", "replace", "return ("), "does not compile"),
        (("main.py", "def run():", "before", "return 1\n"), "does not compile"),
        (("main.py", "os\n\n", "replace", "re\n"), "edit 1, .* overlaps edit 2"),
        (("main.py", "def run():\n", "after", "    x = 1\n"), "already patched"),
        (("main.py", "run()", "replace", "def run():"), "already patched"),
        (("../outside.py", "a", "replace", "b"), "leaves the tree"),
        (("link.py", "a", "replace", "b"), "leaves the tree"),
        ((".git", "gitdir", "replace", "b"), "git's own"),
        (("absent.py", "a", "replace", "b"), "no such file"),
    ],
)
def test_a_refusal_leaves_nothing(edit, words, repo, tmp_path):
    before = state_of(repo)
    with pytest.raises(UsageError, match=words):
        instrument(revision_of(repo, "HEAD"), [GOOD, Edit(2, *edit)], tmp_path / "new" / "out")
    assert state_of(repo) == before and not (tmp_path / "new").exists()
    assert (tmp_path / "outside.py").read_text() == "a = 1\n"


TEXT = st.text("ab.*\\\n", max_size=8)


@given(TEXT, TEXT, TEXT, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["replace", "before", "after"]))
def test_an_edit_is_plain_replacement_in_any_line_ending(tmp_path_factory, head, tail, text, ending, way):
    tree, anchor, text = tmp_path_factory.getbasetemp(), "<\n>", text + "!"
    (tree / "file.txt").write_bytes((head + anchor + tail).replace("\n", ending).encode())
    (change,) = plan_changes(tree, [Edit(1, "file.txt", anchor, way, text)])
    middle = {"replace": text, "before": text + anchor, "after": anchor + text}[way]
    assert change.new == (head + middle + tail).replace("\n", ending)
