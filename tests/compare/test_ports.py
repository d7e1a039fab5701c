"""A port against its original, across APIs."""

import json
import sys

import numpy as np
import pytest
from harness import REPLAY, ZOO, compare, envaudit

from envaudit.trajectory.difference import EXACT
from envaudit.trajectory.likeness import compare_rows, row_of

HOOK = ("--copy-state", "otherapis:copy_place")


def held(port, *arguments, cwd):
    sides = (sys.executable, sys.executable, "otherapis:Original", "--port", f"otherapis:{port}", "--path", ZOO)
    outcome = compare(*sides, *arguments, cwd=cwd)
    return outcome, outcome.pairings["otherapis:Original"]["behaviour"]


@pytest.mark.parametrize(
    ("port", "hook", "verdict"),
    [
        ("EnvPool", (), "same"),
        ("VecEnv", (), "same"),
        ("gymnax", HOOK, "rounding"),
        ("gymnax", (*HOOK, "--copy-once"), "rounding"),
    ],
)
def test_a_true_port_passes_and_a_planted_error_is_changed_at_its_step(port, hook, verdict, tmp_path):
    outcome, behaviour = held(port, *hook, *REPLAY, cwd=tmp_path)
    assert (outcome.status, behaviour["verdict"], behaviour["steps"]) == (0, verdict, 2000)
    outcome, behaviour = held(port, *hook, *REPLAY, "--port-kwargs", json.dumps({"fault": "tax"}), cwd=tmp_path)
    assert (outcome.status, behaviour["verdict"], behaviour["step"], behaviour["field"]) == (
        1,
        "changed",
        4,
        "observation",
    )


def test_other_generators_and_a_hook_that_misses_the_state_are_no_change(tmp_path):
    outcome, behaviour = held("gymnax", *REPLAY, cwd=tmp_path)
    assert (outcome.status, behaviour["verdict"]) == (2, "inconclusive") and "--copy-state" in behaviour["detail"]
    outcome, behaviour = held("gymnax", "--copy-state", "otherapis:copy_nothing", *REPLAY, cwd=tmp_path)
    assert outcome.status == 2 and "leaves some of the state out" in behaviour["detail"]
    outcome, behaviour = held("gymnax", "--copy-state", "otherapis:unseedable", *REPLAY, cwd=tmp_path)
    assert outcome.status == 2 and "the hook otherapis:unseedable raised TypeError" in behaviour["detail"]


def test_its_speed_is_given_and_fails_nothing_and_the_site_shows_it(tmp_path):
    outcome, _ = held("gymnax", *HOOK, cwd=tmp_path)
    assert outcome.status == 0 and "times the original's steps a second" in outcome.stdout
    assert outcome.pairings["otherapis:Original"]["costs"]["step_seconds"]["ratio"] > 0
    assert envaudit("site", "out", "--out", "site", cwd=tmp_path).status == 0
    (page,) = tmp_path.glob("site/comparisons/*.html")
    assert "otherapis:gymnax" in page.read_text()


@pytest.mark.parametrize(
    "arguments", [("--copy-state", "a:b"), ("--port", "a:b"), ("x", "--port", "a:b", "--copy-once")]
)
def test_options_that_do_not_go_together(arguments, tmp_path):
    outcome = compare(sys.executable, sys.executable, *arguments, cwd=tmp_path)
    assert outcome.status == 2 and "--" in outcome.stderr


def rows(*observations, ends=False):
    return [
        row_of([np.float32(value), None, ends and step == 1, False], EXACT) for step, value in enumerate(observations)
    ]


def test_a_flag_that_rounding_can_flip_is_no_change():
    ours, theirs = rows(0, 1), rows(0, 1, ends=True)
    assert compare_rows(ours, theirs, 1, 1e-6, EXACT, lambda: [ours], True).parting.field == "terminated"
    excused = compare_rows(ours, theirs, 1, 1e-6, EXACT, lambda: [theirs], True)
    assert (excused.parting, excused.steps) == (None, 0)


def test_a_gap_that_grows_where_no_control_reaches_is_not_settled():
    ours, theirs = rows(*[1] * 6), rows(1, 1 + 1e-6, 1 + 1e-5, 1 + 1e-4, 1 + 1e-3, 2)
    assert compare_rows(ours, theirs, 0, 2e-6, EXACT, lambda: [ours], False).is_unsettled
