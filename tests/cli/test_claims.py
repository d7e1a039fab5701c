"""No command replaces or deletes a file that it did not write."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, TESTS, audit, envaudit

from envaudit import api
from envaudit.cli.main import run
from envaudit.compare.pins import runner as pin_runner
from envaudit.core.errors import StoreError, UsageError
from envaudit.runs.folder import LEDGER

REPORTS = ("summary.md", "junit.xml", "run-log.txt")
WRITTEN = {
    "audit Env-v0": ("results.json", "results.csv", "request.json", "journal.jsonl", *REPORTS),
    "compare core core": ("comparison.json", *REPORTS),
    "bisect core core Env-v0": ("bisection.json", "comparison.json", *REPORTS),
    "verify": ("comparison.json", *REPORTS),
    f"data replay {TESTS / 'data' / 'dataset-schema-1'}": ("comparison.json", *REPORTS),
    f"merge {TESTS / 'data' / 'shards-schema-1'}": ("results.json", "results.csv", *REPORTS),
    "record Env-v0": ("recording.json", "run-log.txt", "video.mp4"),
    "train Env-v0": ("training.json", "training.svg", "run-log.txt"),
    "metrics logs": ("metrics.json", "metrics.svg"),
    "profile Env-v0": ("profile.json",),
}


@pytest.mark.parametrize("line", WRITTEN, ids=lambda line: line.split()[0])
def test_a_file_of_the_users_is_refused_before_any_environment_is_looked_for(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in WRITTEN[line]:
        Path(name).write_text("mine")
        with pytest.raises(UsageError, match=name):
            run([*line.split(), "--out", "."])
        assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]
        Path(name).unlink()


def test_the_python_api_refuses_it_too(tmp_path):
    (tmp_path / "summary.md").write_text("mine")
    with pytest.raises(UsageError, match=r"summary\.md"):
        api.audit("Env-v0", out=tmp_path)
    with pytest.raises(UsageError, match=r"summary\.md"):
        api.compare("core", "core", out=tmp_path)


def test_a_folder_is_written_again_with_or_without_its_ledger_and_an_edited_reproducer_stays(tmp_path):
    (tmp_path / "faulty.py").write_text(
        "import gymnasium\nclass Faulty(gymnasium.Wrapper):\n"
        "    def __init__(self): super().__init__(gymnasium.make('CartPole-v1'))\n"
        "    def reset(self, **_): raise ValueError('broken')\n"
    )
    faulty = ("faulty:Faulty", "--phases", "probe")
    first = audit(*faulty, cwd=tmp_path)
    (script,) = (first.out / "reproducers").iterdir()
    (first.out / LEDGER).unlink()
    (first.out / "reproducers" / "mine.py").write_text("mine")
    assert audit(*faulty, cwd=tmp_path).status == 1

    script.write_text(edited := script.read_text() + "print('my own line')\n")
    earlier = first.results
    refused = audit(*faulty, cwd=tmp_path)
    assert (refused.status, refused.results) == (2, earlier) and script.name in refused.stderr
    assert audit("CartPole-v1", "--phases", "probe", cwd=tmp_path).status == 0
    assert (script.read_text(), (script.parent / "mine.py").read_text()) == (edited, "mine")


def test_two_pins_at_once_are_both_kept_and_leave_only_their_file(tmp_path):
    ids = ["CartPole-v1", "MountainCar-v0"]
    processes = [subprocess.Popen([*COMMAND, "pin", name, "--steps", "3"], cwd=tmp_path) for name in ids]
    assert [process.wait() for process in processes] == [0, 0]
    (file,) = tmp_path.iterdir()
    assert [pin["id"] for pin in json.loads(file.read_text())["environments"]] == ids


def test_a_pin_that_another_command_has_made_meanwhile_is_not_replaced(tmp_path):
    file = Path(shutil.copy(TESTS / "data" / "pin-schema-1.json", tmp_path))
    pins, before = pin_runner._load(file), file.read_bytes()
    with pytest.raises(StoreError, match="changed while this command ran"):
        pin_runner._store(file, [], {pins[0].key: pins[0]}, [])
    assert file.read_bytes() == before
    pin_runner._store(file, pins, {pins[0].key: pins[0]}, [])


@pytest.mark.parametrize(("flags", "status"), [((), 1), (("--exit-zero",), 2)])
def test_a_finding_wins_over_what_could_not_be_judged_unless_it_is_excused(flags, status, tmp_path):
    (tmp_path / "two.py").write_text("def raises(): raise ValueError('broken')\ndef unknown(): return object()\n")
    outcome = envaudit("audit", "two:raises", "two:unknown", "--phases", "probe", "--out", "out", *flags, cwd=tmp_path)
    assert outcome.status == status and "could not judge: two:unknown" in outcome.stderr
    assert (outcome.out / "summary.md").read_text().startswith("## envaudit: failed")
    assert api.load_run(outcome.out).judgement is api.Judgement.FAILED
