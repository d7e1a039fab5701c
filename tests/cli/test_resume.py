import json
import signal

import pytest
from harness import audit, envaudit, eventually, processes_marked, start_audit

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
