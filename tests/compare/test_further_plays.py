"""A change that random play from a plain reset never meets."""

import pytest
from harness import REPLAY, audit, compare


@pytest.mark.parametrize(
    ("name", "options", "field", "play"),
    [
        ("Summit", (), "reward", "found by the search"),
        ("Geared", ("--reset-options", '{"gain": 0.5}'), "observation", "with reset options"),
    ],
)
def test_it_is_changed_and_names_its_play(stacks, name, options, field, play, tmp_path):
    run = compare(*stacks, f"versions:{name}", *REPLAY, "--no-causes", *options, cwd=tmp_path)
    behaviour = run.pairings[name]["behaviour"]
    assert (run.status, behaviour["verdict"], behaviour["field"].split("[")[0]) == (1, "changed", field)
    assert f"(the play {play})" in run.stdout and len(set(behaviour["digests"])) == 2


def test_stored_runs_hold_the_plays_of_the_search_too(stacks, tmp_path):
    for name, stack in zip(("old", "new"), stacks, strict=True):
        audit("versions:Summit", "--stack", stack, "--phases", "explore", "--out", name, cwd=tmp_path)
    audit("versions:Summit", "--stack", stacks[1], *REPLAY, "--out", "shallow", cwd=tmp_path)
    found = [compare("old", other, *REPLAY, cwd=tmp_path).pairings["Summit"] for other in ("old", "new", "shallow")]
    said = [(row["behaviour"]["verdict"], "reward" in row["behaviour"].get("constant", ())) for row in found]
    assert said == [("same", False), ("changed", False), ("same", True)]
