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
