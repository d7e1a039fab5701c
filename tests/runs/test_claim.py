import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from envaudit.core.errors import StoreError, UsageError
from envaudit.core.files import editing
from envaudit.runs.claim import claim
from envaudit.runs.folder import LEDGER, LOG, Kind
from envaudit.runs.progress import RunLog

OURS, THEIRS = Kind("audit", ("results.json", "summary.md", LOG)), Kind("compare", ("comparison.json", "summary.md"))
STORED_RUN = Path(__file__).parents[1] / "data" / "run-schema-1"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(folder, kind=OURS, name="summary.md", text="ours"):
    with claim(folder, kind) as held:
        held.write(name, text)


def test_what_we_wrote_is_replaced_also_in_a_copy_of_the_folder(tmp_path):
    write(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    write(tmp_path / "b", text="again")
    assert (tmp_path / "b/summary.md").read_text() == "again"


@pytest.mark.parametrize("case", ["not written by", "was changed", "would be overwritten", "is a link"])
def test_what_is_not_ours_is_refused_at_once_and_the_folder_stays_as_it_was(tmp_path, case):
    summary = tmp_path / "summary.md"
    if case != "not written by":
        write(tmp_path, THEIRS if "overwritten" in case else OURS)
    if case == "is a link":
        summary.symlink_to(summary.rename(tmp_path / "kept.md"))
    elif "overwritten" not in case:
        summary.write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=f"summary.md.*{case}"), claim(tmp_path, OURS):
        pytest.fail("the work began")
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    with claim(tmp_path, OURS) as held:
        (tmp_path / "summary.md").write_text("mine")
        held.remove("summary.md")
        with pytest.raises(UsageError):
            held.write("summary.md", "ours")
    assert contents(tmp_path) == {"summary.md": b"mine"}


def test_nothing_is_written_through_a_linked_folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "videos").symlink_to("elsewhere")
    with pytest.raises(UsageError, match="videos is a link"):
        write(tmp_path, name="videos/a.mp4")


def test_clearing_keeps_what_was_added_or_edited(tmp_path):
    with claim(tmp_path, OURS) as held:
        for name in ("plots/a", "videos/a", "videos/edited", "kept"):
            held.write(name, "ours")
        held.reserve("seeds/0").mkdir()
        held.reserve("plots/inner").mkdir()
        (tmp_path / "plots/inner/b").write_text("a worker's")
        (tmp_path / "seeds/0/log").write_text("a worker's")
    for name in ("videos/edited", "videos/added", "seeds/0/added"):
        (tmp_path / name).write_text("mine")
    with claim(tmp_path, OURS) as held:
        held.clear(keep=["kept"])
    assert set(contents(tmp_path)) == {LEDGER, "kept", "videos/edited", "videos/added", "seeds/0/added"}
    assert not (tmp_path / "plots").exists()


def test_an_installation_is_whole_or_nothing(tmp_path):
    for name in ("new/a", "new/videos/b", "out/videos/b"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    with claim(tmp_path / "out", OURS) as held:
        with pytest.raises(UsageError, match="videos/b"):
            held.install(tmp_path / "new")
        assert not (tmp_path / "out/a").exists()
        (tmp_path / "out/videos/b").rename(tmp_path / "out/videos/c")
        assert held.install(tmp_path / "new") == ["a", "videos/b"]
        assert held.owns("videos/b") and not held.owns("videos/c")


def test_an_edited_file_can_be_continued_but_a_strangers_cannot(tmp_path):
    write(tmp_path / "a", name="results.json")
    (tmp_path / "b").mkdir()
    for folder in "ab":
        (tmp_path / folder / "results.json").write_text("edited")
    with claim(tmp_path / "a", OURS, continued=["results.json"]) as held:
        held.write("results.json", "edited, and more")
    with pytest.raises(UsageError), claim(tmp_path / "b", OURS, continued=["results.json"]):
        pass


def test_a_second_writer_is_refused_and_a_nested_claim_is_the_outer_one(tmp_path):
    with claim(tmp_path, OURS) as outer, ThreadPoolExecutor() as threads:
        with claim(tmp_path, THEIRS) as inner:
            assert inner is outer
        with pytest.raises(StoreError, match="another run is writing"):
            threads.submit(write, tmp_path).result()
    write(tmp_path)


def test_a_folder_in_which_nothing_was_done_goes_again(tmp_path):
    with pytest.raises(KeyError), claim(tmp_path / "a/b", OURS) as held:
        held.keep_log(RunLog())
        raise KeyError
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_around_a_replacement_leaves_the_folder_ours(tmp_path, moment):
    write(tmp_path)
    script = f"""
import os, pathlib
from envaudit.runs.claim import claim
from envaudit.runs.folder import Kind
def replace(source, target):
    if {moment == "after"}:
        os.replace(source, target)
    os.kill(os.getpid(), 9)
with claim(pathlib.Path({str(tmp_path)!r}), Kind("audit")) as held:
    held.reserve("grows").write_text("so far")
    pathlib.Path.replace = replace
    held.write("summary.md", "newer")
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with (tmp_path / LEDGER).open("a") as ledger:
        ledger.write('["cut')
    with claim(tmp_path, OURS) as held:
        assert held.owns("grows")
        held.write("summary.md", "newest")


def test_a_write_adds_a_line_however_many_came_before(tmp_path):
    with claim(tmp_path, OURS) as held:
        for number in range(20):
            held.write(f"traces/{number}", "x")
            assert (tmp_path / LEDGER).read_text().count("\n") == number + 2


def test_a_folder_without_a_ledger_is_ours_where_its_files_have_our_form(tmp_path):
    shutil.copy(STORED_RUN / "results.json", tmp_path)
    (tmp_path / LOG).write_text("2026-01-02T03:04:05Z\tCartPole-v1\tprobe\n")
    summary = "## envaudit: passed\n\n</details>\n"
    (tmp_path / "summary.md").write_text(summary + "My own remark\n")
    with pytest.raises(UsageError, match=r"summary\.md"):
        write(tmp_path)
    (tmp_path / "summary.md").write_text(summary)
    with pytest.raises(UsageError, match=r"summary\.md"):
        write(tmp_path, THEIRS)
    assert not (tmp_path / LEDGER).exists()
    write(tmp_path)
    write(tmp_path, name="results.json")


def test_edits_of_one_file_take_turns_and_leave_nothing_beside_it(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add_one(_):
        with editing(path) as real:
            real.write_text(str(int(real.read_text()) + 1))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add_one, range(100)))
    assert contents(tmp_path) == {"count": b"100"}
