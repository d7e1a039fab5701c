import json
import shutil
import signal

import pytest
from harness import REPLAY, audit, envaudit, eventually, processes_marked, start_audit

from envaudit.audit.results import load_run

ARGUMENTS = ("mishaps:LeavesDaemon", "mishaps:WaitsForGate", "--phases", "gen,perf", "--workers", 2)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_keeps_its_rows_leaves_nothing_and_resumes(tmp_path, stop, status):
    with start_audit(*ARGUMENTS, cwd=tmp_path, variables={"ENVAUDIT_TEST_MARK": str(tmp_path)}) as process:
        assert "LeavesDaemon  identical" in process.stderr.readline()
        assert "another run is writing" in audit(*ARGUMENTS, cwd=tmp_path).stderr
        process.send_signal(stop)
        assert process.wait(60) == status
    eventually(lambda: not processes_marked(tmp_path), seconds=20 if stop == signal.SIGKILL else 0)
    stopped = json.loads((tmp_path / "out" / "results.json").read_text())
    assert [row["id"] for row in stopped["environments"]] == [ARGUMENTS[0]] and stopped["meta"]["finished"] is None

    (tmp_path / "gate").touch()
    run = envaudit("audit", "--resume", "--out", "out", cwd=tmp_path)
    assert run.status == 0 and list(run.rows) == list(ARGUMENTS[:2])
    assert all(row["measurements"]["steps_per_second"]["value"] > 0 for row in run.rows.values())
    assert (run.out / "run-log.txt").read_text().count("LeavesDaemon\tprobe") == 1


def test_a_run_is_not_resumed_on_other_terms(tmp_path):
    before = audit("mishaps:Healthy", "--phases", "probe", cwd=tmp_path).results
    run = envaudit("audit", "--resume", "out", "--timeout", 9, cwd=tmp_path)
    assert run.status == 2 and "timeout_seconds was 180.0, is 9.0" in run.stderr and run.results == before


def test_a_run_is_resumed_with_more_code_but_not_with_edited_code(tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").write_text("from mishaps import Healthy")
    audit("first:Healthy", "--phases", "probe", cwd=tmp_path)
    more = envaudit("audit", "first:Healthy", "second:Healthy", "--resume", "--out", "out", cwd=tmp_path)
    assert more.status == 0 and "1 of 2 rows are there" in more.stderr
    before = more.results
    (tmp_path / "first.py").write_text("from mishaps import LeavesDaemon as Healthy")
    run = envaudit("audit", "--resume", "out", cwd=tmp_path)
    assert run.status == 2 and "first.py was edited" in run.stderr and run.results == before


def test_a_run_is_held_to_its_data_and_to_a_package_on_the_import_path(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/maze.py").write_text(
        "from mishaps import Healthy\ndef make():\n    open('level.txt').read()\n    return Healthy()\n"
    )
    (tmp_path / "level.txt").write_text("1")
    variables = {"PYTHONPATH": str(tmp_path / "src")}

    def resumed(**other):
        return envaudit("audit", "--resume", "out", cwd=tmp_path, variables={**variables, **other})

    assert audit("maze:make", "--phases", "probe", cwd=tmp_path, variables=variables).status == 0
    (tmp_path / "notes.txt").touch()
    assert "1 of 1 rows are there" in resumed().stderr
    shutil.copytree(tmp_path / "src", tmp_path / "other")
    assert "the import path in python was edited" in resumed(PYTHONPATH=str(tmp_path / "other")).stderr
    (tmp_path / "level.txt").write_text("2")
    (tmp_path / "src/maze.py").write_text("from mishaps import Healthy as make")
    refused = resumed()
    assert refused.status == 2 and "level.txt was edited; src/maze.py was edited" in refused.stderr


def test_a_secret_is_taken_from_the_caller_again(tmp_path):
    (tmp_path / "locked.py").write_text(
        "from mishaps import Healthy\ndef a(token):\n    assert token == 'FAKEtoken1'\n    return Healthy()\nb = a\n"
    )
    audit("locked:a", "--kwargs", '{"token": "FAKEtoken1"}', "--phases", "probe", cwd=tmp_path)
    more = ("audit", "locked:a", "locked:b", "--resume", "--out", "out")
    refused = envaudit(*more, cwd=tmp_path)
    assert refused.status == 2 and "ENVAUDIT_SECRET_TOKEN" in refused.stderr
    run = envaudit(*more, cwd=tmp_path, variables={"ENVAUDIT_SECRET_TOKEN": "FAKEtoken1"})
    assert run.status == 0 and "1 of 2 rows" in run.stderr
    assert not any(b"FAKE" in path.read_bytes() for path in run.out.rglob("*") if path.is_file())


SLOW_TO_EXPLAIN = """
import os, time
import numpy as np
from mishaps import Healthy
class Noisy(Healthy):
    def step(self, action):
        while "ENVAUDIT_TEST_MARK" in os.environ and '"diverged"' in open("out/results.json").read():
            time.sleep(0.05)
        observation, _, *rest = super().step(action)
        return observation, np.random.rand(), *rest
"""


def test_a_finding_is_saved_and_shown_before_its_diagnosis(tmp_path):
    (tmp_path / "noisy.py").write_text(SLOW_TO_EXPLAIN)
    with start_audit("noisy:Noisy", *REPLAY, cwd=tmp_path, variables={"ENVAUDIT_TEST_MARK": str(tmp_path)}) as process:
        try:
            assert "noisy:Noisy  diverged" in process.stderr.readline()
        finally:
            process.kill()
    (stopped,) = load_run(tmp_path / "out").rows
    assert stopped.verdict == "diverged" and stopped.findings[0].reproducer is None
    run = envaudit("audit", "--resume", "out", cwd=tmp_path)
    finding = run.rows["noisy:Noisy"]["findings"][0]
    assert run.status == 1 and finding["cause"] == "global-numpy-rng" and finding["reproducer"]
    assert "undiagnosed" not in run.results["meta"]
