import json
import shutil

import pytest
from harness import REPLAY, TESTS, envaudit

from envaudit.audit.results import load_run
from envaudit.compare.options import CompareOptions
from envaudit.compare.results import load_comparison
from envaudit.compare.stored import compare_runs

NAMES = ("Steady", "Reward", "Chaos", "Breaks", "limited")


def compare(*arguments, cwd):
    return envaudit("compare", *arguments, "--out", "out", cwd=cwd)


@pytest.fixture(scope="module")
def runs(stacks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, stack in zip(("old", "new"), stacks, strict=True):
        envaudit("audit", *(f"versions:{n}" for n in NAMES), "--stack", stack, *REPLAY, "--out", name, cwd=folder)
    return folder / "old", folder / "new"


def test_stored_runs_give_the_verdicts_of_their_stacks(runs, tmp_path):
    run = compare(*runs, cwd=tmp_path)
    found = [(row["behaviour"]["verdict"], row["behaviour"]["step"]) for row in run.pairings.values()]
    assert found == [("same", None), ("changed", 17), ("inconclusive", 1), ("broken", None), ("changed", None)]
    assert run.status == 1 and load_comparison(run.out).to_text() == (run.out / "comparison.json").read_text()


def test_digests_alone_cannot_tell_rounding_from_a_change(runs, tmp_path):
    bare = shutil.copytree(runs[1], tmp_path / "bare", ignore=shutil.ignore_patterns("traces"))
    run = compare(runs[0], bare, "*Steady", "*Chaos", cwd=tmp_path)
    assert (run.status, [row["behaviour"]["verdict"] for row in run.pairings.values()]) == (2, ["same", "inconclusive"])


@pytest.mark.parametrize(("change", "verdict"), [("", "slower"), ("cpu", "inconclusive"), ("runtime", "inconclusive")])
def test_timings_are_judged_only_on_one_machine_and_runtime(tmp_path, change, verdict):
    old = TESTS / "data" / "run-schema-1"
    data = json.loads((old / "results.json").read_text())
    row = next(row for row in data["environments"] if "samples" in row["measurements"]["step_seconds"])
    row["measurements"]["step_seconds"]["samples"] = [1, 1, 1]
    (data["meta"]["machine"] if change == "cpu" else row if change else {})[change] = "another"
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "results.json").write_text(json.dumps(data))
    comparison = compare_runs(CompareOptions(targets=(row["id"],)), load_run(old), load_run(tmp_path / "new"))
    assert comparison.rows[0].costs["step_seconds"].verdict == verdict


def test_mistakes_are_named(runs, stacks, tmp_path):
    damaged = shutil.copytree(runs[1], tmp_path / "damaged")
    (damaged / "traces" / "versions-steady.trace").write_bytes(b"junk")
    for arguments, words in (
        ((runs[0], damaged), "is damaged"),
        ((runs[0], stacks[1]), "two runs, or two stacks"),
        ((*runs, "--out", runs[0]), "holds an audit"),
    ):
        run = envaudit("compare", *arguments, cwd=tmp_path)
        assert run.status == 2 and words in run.stderr
