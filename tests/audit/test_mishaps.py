"""One run of many misbehaving environments: each gets its own result, and disturbs no other."""

import sys

import pytest
from harness import REPLAY, audit, processes_marked

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mishaps")]
EXPECTED = {
    "Healthy": ("identical", ""),
    "Exits": ("crashed", "exited with status 0"),
    "CallsSysExit": ("crashed", "SystemExit: giving up"),
    "EatsMemory": ("crashed", "memory limit of 500 MB"),
    "ChildEatsMemory": ("crashed", "memory limit of 500 MB"),
    "KillsParent": ("crashed", "worker was lost twice"),
    "Floods": ("identical", ""),
    "ReadsInput": ("identical", ""),
    "LeavesDaemon": ("identical", ""),
    "DivergesThenDies": ("diverged", "reward is"),
    "DivergesThenFailsToClose": ("diverged", "reward is"),
    "RaisesOnOneSide": ("diverged", "KeyError: 'only here'"),
    "RaisesWithPath": ("crashed", "No such file or directory: 'absent.xml' at mishaps.py:"),
    "NoisyPixel": ("diverged", "observation[5][6][2] is"),
    "SelfInInfo": ("identical", ""),
    "MaskInInfo": ("identical", ""),
    "StrictTurns": ("identical", ""),
    "CompoundActions": ("identical", ""),
    "SamplingDisturbs": ("identical", ""),
    "NeedsSize": ("not_run", "needs arguments"),
    "NeedsPackage": ("not_run", "No module named 'no_such_package'"),
    "BrokenImport": ("crashed", "in make: ImportError"),
    "BadCallInside": ("crashed", "in make: TypeError"),
    "OldApi": ("crashed", "step() must return"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    targets = [f"mishaps:{name}" for name in EXPECTED]
    return audit(*targets, *REPLAY, "--memory-mb", 500, cwd=folder, variables={"ENVAUDIT_TEST_MARK": str(folder)})


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(run, name):
    row, (verdict, words) = run.rows[f"mishaps:{name}"], EXPECTED[name]
    assert row["verdict"] == verdict
    assert words in (row["findings"][0]["detail"] if row["findings"] else row["not_run"] or "")


def test_a_death_is_placed(run):
    finding = run.rows["mishaps:Exits"]["findings"][0]
    assert (finding["seed"], finding["step"]) == (0, 7)


@pytest.mark.parametrize("name", ["DivergesThenDies", "DivergesThenFailsToClose"])
def test_a_later_failure_stands_beside_a_proven_finding(run, name):
    assert [finding["kind"] for finding in run.rows[f"mishaps:{name}"]["findings"]] == ["diverged", "crashed"]


def test_what_could_not_be_compared_is_said(run):
    assert any("_thread.lock" in note["detail"] for note in run.rows["mishaps:SelfInInfo"]["notes"])


def test_no_local_path_is_stored(run):
    for name in ("results.json", "results.csv", "run-log.txt"):
        text = (run.out / name).read_text()
        assert "with space" not in text and "tests/zoo" not in text and sys.prefix not in text


def test_no_process_outlives_the_run(run):
    assert run.status == 1 and processes_marked(run.out.parent) == []
