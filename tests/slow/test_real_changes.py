"""The published changes between releases. Those of speed are left to a benchmark."""

import json

import pytest
from harness import REPLAY, TESTS, compare, envaudit

pytestmark = pytest.mark.slow

CASES = {case["name"]: case for case in json.loads((TESTS / "data" / "real-bugs.json").read_text())["cases"]}
VENV = ("--runtime", "venv")


def compared(name, folder, *arguments):
    case = CASES[name]
    options = ("--kwargs", json.dumps(case["kwargs"]), *VENV, *(arguments or REPLAY))
    run = compare(case["good"], case["bad"], case["target"], *options, cwd=folder)
    return run.status, run.pairings[case["target"]]


@pytest.mark.parametrize(
    ("name", "status", "verdict", "field"),
    [
        ("adroit-dense-reward", 1, "changed", "reward"),
        ("mpe-continuous-direction", 1, "changed", "observation"),
        ("mujoco-rounding-drift", 0, "rounding", "observation"),
        ("cartpole-step-slowdown", 0, "same", ""),
        ("blackjack-obs-speedup", 0, "same", ""),
    ],
)
def test_behaviour(name, status, verdict, field, tmp_path):
    found, row = compared(name, tmp_path)
    assert (found, row["behaviour"]["verdict"]) == (status, verdict)
    assert (row["behaviour"]["field"] or "").startswith(field)


@pytest.mark.parametrize("policy", ["reach", "wander"])
def test_pusher_changed_only_where_the_arm_meets_the_object(policy, tmp_path):
    _, row = compared("pusher-contact-lost", tmp_path, *REPLAY, "--policy", f"{TESTS / 'zoo' / 'pushing.py'}:{policy}")
    assert row["behaviour"]["verdict"] == {"reach": "changed", "wander": "rounding"}[policy]
    assert row["behaviour"]["unmoved"] == {"reach": [], "wander": ["observation[17:23]"]}[policy]


def test_waterworld_grows(tmp_path):
    _, row = compared("waterworld-reset-leak", tmp_path, "--budget", 0.01, "--least-effect", 100)
    assert row["costs"]["memory_growth_bytes"]["verdict"] == "larger"


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [("adroit-dense-reward", 1, "step 1: reward was"), ("mujoco-rounding-drift", 0, "rounding")],
)
def test_verify(name, status, words, tmp_path):
    case = CASES[name]
    assert envaudit("pin", case["target"], "--stack", case["good"], *VENV, cwd=tmp_path).status == 0
    run = envaudit("verify", "--stack", case["bad"], *VENV, cwd=tmp_path)
    assert run.status == status and words in run.stdout
    assert (tmp_path / "envaudit.pin.json").stat().st_size < 100_000


def test_bisect_names_the_mujoco_that_breaks_fetch(tmp_path):
    """The newer end is fixed, as `robotics@latest` will one day be mended."""
    new = "gymnasium-robotics==1.4.2 gymnasium==1.4.0 mujoco==3.14.0"
    run = envaudit("bisect", "robotics", new, "FetchReach-v4", cwd=tmp_path)
    assert run.status == 1 and "Culprit: mujoco 3.12.0" in run.stdout
