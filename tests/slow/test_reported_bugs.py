"""Public reports whose faults random play does not show. Each is found, and is gone on the release that fixed it."""

import json

import pytest
from harness import TESTS, audit

pytestmark = pytest.mark.slow
CASES = json.loads((TESTS / "data" / "reported-bugs.json").read_text())["cases"]
EXPECTED = {
    "fetch-render-changes-trajectory": ("rendering", "cause: render-effect"),
    "mpe-black-frames": ("rendering", "frames-constant"),
    "tictactoe-copy-loses-game": ("copies", "copy-differs"),
    "maze-reset-options-crash": ("options", "crashed"),
    "adroit-state-option-refused": ("options", "crashed"),
    "vector-reset-pops-options": ("options,arguments", 'changed the caller\'s options["reset_mask"]'),
    "cartpole-vector-early-reset": ("forms", "forms-differ"),
    "same-step-episode-statistics": ("forms", "forms-differ"),
    "direction-wrapper-drops-seed": ("replay", "DirectionObsWrapper.reset does not pass the seed on"),
    "normalize-reward-carries-return": ("reuse", "Audit the environment without this wrapper"),
    "parallel-to-aec-truncates-action": ("forms", "forms-differ"),
    "lander-outside-space": ("notes", "fails on outside-space"),
}
"""The phases, and words of the report."""
MORE = {
    "adroit-state-option-refused": ("--reset-options", "reported:own_state"),
    "lander-outside-space": ("--fail-on", "outside-space"),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, tmp_path):
    phases, words = EXPECTED[case["name"]]
    arguments = [word for module in case["imports"] for word in ("--import", module)]
    arguments += ["--runtime", "venv", "--kwargs", json.dumps(case["kwargs"]), "--phases", phases, "--budget", 0.1]
    arguments += MORE.get(case["name"], ())
    if "reset_options" in case:
        arguments += ["--reset-options", json.dumps(case["reset_options"])]
    run = audit(case["target"], "--stack", case["bad"], *arguments, cwd=tmp_path)
    if "without a display" in run.stdout:
        pytest.skip("this machine has neither EGL nor OSMesa")
    assert words in run.stdout and "no-reproducer" not in run.stdout
    if case["good"] is not None:
        run = audit(case.get("good_target", case["target"]), "--stack", case["good"], *arguments, cwd=tmp_path)
        (row,) = run.rows.values()
        assert words not in run.stdout and set(phases.split(",")) <= set(row["phases"])


def test_the_search_opens_the_door(tmp_path):
    run = audit(
        "MiniGrid-DoorKey-8x8-v0", "--stack", "minigrid", "--runtime", "venv", "--phases", "explore", cwd=tmp_path
    )
    assert run.status == 0 and "reward" not in run.rows["MiniGrid-DoorKey-8x8-v0"]["coverage"]["constant_fields"]
