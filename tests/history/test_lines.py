"""Which commits a history takes by itself, and which of them need no measuring."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import pytest
from harness import generated_repository, git

from envaudit.compare.options import CompareOptions
from envaudit.core.errors import UsageError
from envaudit.history.joining import open_history
from envaudit.history.lines import JUDGED_FROM, NEXT_FROM, PLANNED, continued, is_target, parse_line
from envaudit.history.results import History
from envaudit.history.unchanged import _touches
from envaudit.runs.machine import describe_machine
from envaudit.stacks.git import web_address


@pytest.fixture
def commits(tmp_path, monkeypatch):
    found = generated_repository(tmp_path / "project", 9)
    monkeypatch.chdir(tmp_path / "project")
    for number, tag in ((0, "v0.9"), (1, "v1.0"), (2, "docs"), (3, "v1.1"), (4, "v2.0rc1"), (5, "v2.0")):
        git(Path(), "tag", "--annotate", "--message", tag, tag, found[number])
    git(Path(), "checkout", "-b", "old", found[3])
    git(Path(), "commit", "--allow-empty", "--message", "A fix")
    git(Path(), "tag", "v1.1.1")
    git(Path(), "checkout", "main")
    return found


def numbers(commits, releases):
    return [commits.index(release.commit) for release in releases]


@pytest.mark.parametrize(
    ("text", "versions", "expected"),
    [("tags", [], [0, 1, 3, 5]), ("HEAD", ["v2.0", "v1.0"], [1, 5]), ("v2.0..", [], [5, 6, 7, 8])],
)
def test_tags_and_ranges(commits, text, versions, expected):
    assert numbers(commits, parse_line(text, versions).releases) == expected


def test_tags_of_two_branches_are_no_line(commits):
    with pytest.raises(UsageError, match="different branches"):
        parse_line("HEAD", ["v1.1.1", "v2.0"])


@pytest.mark.parametrize(
    ("stored", "meta", "due", "judged_from"),
    [
        ([], {}, [1, 3, 5, 8], 5),
        ([1], {PLANNED: [1, 3, 5, 7], JUDGED_FROM: 5, NEXT_FROM: 5}, [1, 3, 5, 7, 8], 5),  # the first was stopped
        ([1, 3, 6], {JUDGED_FROM: 3, NEXT_FROM: 6}, [6, 7, 8], 6),
        ([1, 3, 6], {JUDGED_FROM: 3, NEXT_FROM: 3}, [3, 6, 7, 8], 3),  # the last failed
        ([1, 3, 8], {JUDGED_FROM: 3, NEXT_FROM: 8}, [3, 8], 3),  # nothing is new
        ([5, 6], {}, [6, 7, 8], 6),  # a range was measured
    ],
)
def test_it_finds_where_to_go_on(commits, stored, meta, due, judged_from):
    releases = parse_line("HEAD", [commits[number] for number in stored]).releases if stored else ()
    meta = {key: [commits[n] for n in value] if key == PLANNED else commits[value] for key, value in meta.items()}
    line, start = continued(parse_line("HEAD", []), History(Path(), meta, releases))
    assert (numbers(commits, line.releases), commits.index(start.commit)) == (due, judged_from)


def test_a_pull_that_merged_goes_on_from_the_last_commit(commits):
    history = History(Path(), {}, parse_line("HEAD~1..HEAD", []).releases)
    git(Path(), "checkout", "old")
    git(Path(), "merge", "--no-edit", "main")
    line, _ = continued(parse_line("HEAD", []), history)
    assert [release.commit for release in line.releases] == [commits[-1], git(Path(), "rev-parse", "HEAD")]


def test_a_history_is_found_in_another_copy_and_a_shallow_one_is_refused(commits, tmp_path, monkeypatch):
    def opened(targets, **machine):
        about = {"machine": {**describe_machine(), **machine}}
        return open_history(CompareOptions(targets, runtime="venv"), parse_line("HEAD", []), None, about)

    replace(opened(("A-v0",)), releases=parse_line("tags", []).releases).save()
    for name, options in (("other", ()), ("shallow", ("--depth", "5"))):
        git(tmp_path, "clone", *options, (tmp_path / "project").as_uri(), name)
        (tmp_path / name / "results").symlink_to(tmp_path / "project/results")
    monkeypatch.chdir(tmp_path / "other")
    history = opened(("A-v0", "B-v0"), cpu="Another", system="Linux 9")
    assert (history.folder.name, history.releases[-1].label) == ("project", "v2.0")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(UsageError, match="unshallow"):
        opened(("A-v0",))


def test_the_first_argument_may_be_a_target(commits):
    git(Path(), "tag", "envs-v1")
    assert all(map(is_target, ("CartPole-v1", "Mini*", "my_pkg:make", "../envs.py:make", "classic/chess_v6")))
    assert not any(map(is_target, ("core", "main", "tags", "a..b", "git:a..git:b", "HEAD[box2d]", "envs-v1")))


@pytest.mark.parametrize(
    ("path", "is_kept", "used", "touches"),
    [
        ("README.md", True, ["./", "levels/1.txt"], False),
        ("docs/new.md", False, ["levels/", "numpy.*"], False),
        ("levels/1.txt", True, ["levels/1.txt"], True),
        ("levels/2.txt", True, ["levels/"], False),
        ("levels/2.txt", False, ["levels/"], True),
        ("levels/2.txt", False, ["levels"], True),  # it had asked whether that folder is there
        ("fast/__init__.py", False, ["fast.*"], True),
        ("engine", True, ["engine/core.py"], True),
    ],
)
def test_a_changed_file_counts_if_the_plays_used_it(path, is_kept, used, touches):
    assert _touches(PurePosixPath(path), is_kept, set(used)) == touches


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.org:team/envs.git", "https://example.org/team/envs"),
        ("https://ann:hunter2@example.org:8443/team/envs.git/", "https://example.org:8443/team/envs"),
        ("ssh://git@example.org:22/team/envs", "https://example.org/team/envs"),
        ("/home/ann/envs", ""),
    ],
)
def test_the_page_of_a_remote(commits, remote, address):
    git(Path(), "remote", "add", "origin", remote)
    assert web_address(Path()) == address
