"""The example's story, and with it the Python API."""

import shutil
import subprocess
import sys

import pytest
from harness import TESTS, run_reproducer

from envaudit.api import EnvauditError, Verdict, Waiver, assert_replays, audit


@pytest.mark.slow
def test_the_fault_is_reported_and_the_fix_passes(tmp_path):
    project = shutil.copytree(TESTS.parent / "examples" / "gusty", tmp_path / "gusty")

    def run(*command):
        return subprocess.run(command, cwd=project, capture_output=True, text=True)

    failed = run(sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
    assert failed.returncode == 1 and "state-leak (state survives reset) in Glider.wind" in failed.stdout
    script = failed.stdout.split("see it: python ")[1].split()[0]
    assert run_reproducer(script) == 1
    assert run("git", "apply", "fix.patch").returncode == 0
    assert run_reproducer(script) == 0
    shutil.rmtree(script.split("/reproducers/")[0])
    passed = run(sys.executable, "-m", "envaudit", "audit", "--phases", "reuse")
    assert passed.returncode == 0 and "1 identical" in passed.stdout


def test_findings_are_returned(tmp_path):
    from faultzoo import Case08

    run = audit(Case08, phases="aliasing", waivers=[Waiver("*", "known")], out=tmp_path)
    assert ([row.verdict for row in run.rows], run.failing) == ([Verdict.ALIASED], [])


def test_checking_nothing_is_no_pass():
    with pytest.raises(AssertionError, match="needs arguments"):
        assert_replays("mishaps:NeedsSize", phases="gen")


def test_what_cannot_reach_another_process_is_refused():
    with pytest.raises(EnvauditError, match="top of a file"):
        audit(lambda: None)
