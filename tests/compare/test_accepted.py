"""What an accepted change covers, over real commits and made-up comparisons of them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from harness import TESTS, envaudit, git
from hypothesis import given
from hypothesis import strategies as st

from envaudit.compare.accepted import Entry, add_entries, load_accepted
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import Behaviour, Change, Comparison, Cost, Counted, Pairing, Trend, comparison_meta
from envaudit.core.errors import UsageError
from envaudit.core.measurement import STEP
from envaudit.core.text import one_line

FILE = Path(CompareOptions.accepted)


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git(tmp_path, "init", "--initial-branch=main")
    commit(env="reward = 1\n", other="a\n")


def commit(*more, **files):
    for name, text in files.items():
        Path(f"{name}.py").write_text(text)
    git(Path(), "add", *more, *(f"{name}.py" for name in files))
    git(Path(), "commit", "--message", "A step")
    return at("HEAD")


def at(name):
    return git(Path(), "rev-parse", name)


def compared(old, new, row):
    sides = [{"name": name, "commit": at(name), "python": "3", "packages": {}} for name in (old, new)]
    return Comparison(None, comparison_meta(CompareOptions(), *sides), (row,))


def slower(times, instructions=None):
    counted = Counted(Trend.SLOWER, instructions, old=1000) if instructions else None
    cost = Cost(Trend.SLOWER, times, times * 0.97, times * 1.03, instructions=counted)
    return Pairing("A-v0", "A-v0", "A-v0", Behaviour(Change.SAME), costs={STEP: cost})


def changed(old, new, field="reward"):
    return Pairing("A-v0", "A-v0", "A-v0", Behaviour(Change.CHANGED, field=field, digests=(old, new)))


def accept(old, new, row, reason="meant"):
    entry = load_accepted(FILE).entry_for(compared(old, new, row), row, row.faults[0], reason)
    add_entries(FILE, [entry])


def passes(old, new, row):
    return not load_accepted(FILE).applied_to(compared(old, new, row)).failing


def merge(how, with_file):
    """A pull request whose fault is accepted, merged after main has moved on."""
    if with_file:
        commit(FILE)
    git(Path(), "checkout", "main")
    commit(other="b\n")
    if how == "rebase":
        git(Path(), "cherry-pick", "main..work")
    else:
        git(Path(), "merge", "--no-commit", f"--{how}", "work")
        git(Path(), "commit", "--message", "Merge")
    git(Path(), "branch", "-D", "work")


@pytest.mark.parametrize("with_file", [True, False])
@pytest.mark.parametrize("how", ["squash", "no-ff", "rebase"])
def test_a_slowdown_passes_where_it_arrives_and_nowhere_else(how, with_file):
    start = at("HEAD")
    git(Path(), "checkout", "-b", "work")
    commit(env="reward = 1\nwait()\n")
    assert not passes("main", "work", slower(1.5))
    accept("main", "work", slower(1.5))
    assert passes("main", "work", slower(1.55)) and not passes("main", "work", slower(2.2))
    merge(how, with_file)
    line = [start, *git(Path(), "rev-list", "--first-parent", "--reverse", f"{start}..HEAD").split()]
    assert passes(line[1], line[2], slower(1.5)) and passes(start, "HEAD", slower(1.5))
    assert not passes(start, line[1], slower(1.5))  # it came before
    later = commit(FILE, env="reward = 1\nwait()\nwait()\n")
    assert not passes("HEAD~1", later, slower(1.3))


def test_a_rebase_of_several_commits():
    git(Path(), "checkout", "-b", "work")
    commit(env="slow")
    commit(tests="pass")
    accept("main", "work", slower(1.5))
    merge("rebase", True)
    assert passes("HEAD~3", "HEAD~2", slower(1.5)) and not passes("HEAD~4", "HEAD~3", slower(1.5))


def test_a_change_that_was_undone_is_not_accepted_when_it_comes_again():
    accept(at("HEAD"), commit(env="reward = 2\n"), changed("one", "two"))
    assert not passes(commit(env="reward = 1\n"), commit(env="reward = 2\n"), changed("one", "two"))


def test_a_further_slowdown_shows_in_the_counts_where_the_times_would_hide_it():
    commit(env="more")
    accept("HEAD~1", "HEAD", slower(2, 1.2))
    assert passes("HEAD~1", "HEAD", slower(2.2, 1.22)) and not passes("HEAD~1", "HEAD", slower(2.2, 1.3))


def test_two_slowdowns_multiply_and_two_measurements_of_one_do_not():
    start, first = at("HEAD"), commit(env="once")
    accept(start, first, slower(1.5))
    accept(start, first, slower(1.52))
    assert not passes(start, first, slower(2.25))
    accept(first, commit(env="twice"), slower(1.5))
    assert passes(start, "HEAD", slower(2.25)) and not passes(start, "HEAD", slower(3.4))


def test_a_change_is_known_by_what_both_sides_did():
    accept(at("HEAD"), commit(env="reward = 2\n"), changed("one", "two"), "first")
    commit(other="c")
    assert passes("HEAD~2", "HEAD", changed("one", "two"))
    assert not passes("HEAD~2", "HEAD", changed("one", "three")) and not passes("HEAD~1", "HEAD", changed("two", "one"))
    accept(at("HEAD"), commit(env="reward = 3\n"), changed("two", "three"), "second")
    (row,) = load_accepted(FILE).applied_to(compared("HEAD~3", "HEAD", changed("one", "three"))).rows
    assert row.accepted == {"behaviour": "first; second"}
    assert not passes("HEAD~3", "HEAD", replace(changed("one", "two"), kwargs={"size": 2}))


def test_with_other_last_digits_a_change_is_known_by_its_edit():
    git(Path(), "checkout", "-b", "work")
    commit(env="reward = 2\n")
    accept("main", "work", changed("one", "two"))
    merge("squash", True)
    assert passes("HEAD~1", "HEAD", changed("uno", "dos"))
    assert not passes("HEAD~1", "HEAD", changed("uno", "dos", "observation[0]"))
    assert not passes("HEAD~1", "HEAD", changed("one", "dos"))
    commit(env="  reward = 2\n")
    assert not passes("HEAD~2", "HEAD", changed("uno", "tres"))


@given(st.text(min_size=1).filter(lambda text: one_line(text) == text))
def test_any_reason_is_read_back(reason):
    FILE.write_text("# Mine\nschema = 1")
    entry = Entry("A-v0", "step", reason, "slower", "1", "a", "b", json.dumps({"k": reason}), times=1.5)
    add_entries(FILE, [entry])
    add_entries(FILE, [entry])
    assert load_accepted(FILE).entries == (entry,) and FILE.read_text().startswith("# Mine\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("schema = 2", "has schema 2"),
        ('[[accepted]]\ntarget = "*"\nreason = "all"', "entry 1 of .* has no what"),
        ("[[accepted]]\ntimes = 'much'", "times must be a number"),
        ((TESTS / "data/accepted-schema-1.toml").read_text().replace('"step"', '"Step"'), "entry 2 .* what is 'Step'"),
        ("<<<<<<< HEAD", "not valid TOML"),
    ],
)
def test_a_damaged_file_is_named(text, words):
    FILE.write_text(text)
    with pytest.raises(UsageError, match=words):
        load_accepted(FILE)


def test_the_stored_form_of_schema_1():
    (change, slowdown) = load_accepted(TESTS / "data/accepted-schema-1.toml").entries
    assert (change.what, len(change.digests), slowdown.what, slowdown.times > 1) == ("behaviour", 2, "step", True)


def test_the_command_on_a_stored_history_and_its_options(tmp_path):
    shutil.copytree(TESTS / "data/history-schema-1", "history")

    def run(*arguments):
        return envaudit("accept", *arguments, cwd=tmp_path)

    for arguments, words in (
        (["history"], "say why"),
        ([".", "--reason", "x"], "no comparison and no history"),
        (["history", "CartPol-v1", "--reason", "x"], "Did you mean CartPole-v1"),
        (["history", "--at", "9", "--reason", "x"], "no step"),
        (["history", "--only", "steps", "--reason", "x"], "Did you mean step"),
    ):
        assert (run(*arguments).status, words in run(*arguments).stderr) == (2, True)
    assert "Not accepted" in run("history", "--only", "behaviour", "--reason", "x").stdout and not FILE.exists()
    assert "step: slower" in run("history", "Cart*", "--at", "1.0.0", "--reason", "New <physics>").stdout
    assert '"accepted": {"step_seconds": "New <physics>"}' in next(Path("history").rglob("comparison.json")).read_text()
    assert "nothing new" in run("history", "--reason", "again").stdout


def test_a_waiver_of_a_change_points_to_accept(tmp_path):
    Path("envaudit.toml").write_text('[[waivers]]\ntarget = "*"\nverdict = "changed"\nreason = "meant"\n')
    assert "`envaudit accept FOLDER" in envaudit("audit", cwd=tmp_path).stderr
