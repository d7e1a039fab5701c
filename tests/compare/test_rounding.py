"""Rounding is shown, and a change that starts small or comes late is a change: in compare, verify and data replay."""

import json

import pytest
from harness import REPLAY, compare, envaudit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("rounding")]

CHANGED = ("Cart", "FaintDrag", "Field", "HiddenCart", "DragInChaos", "LateReward", "LateDynamics", "LongEpisode")
ROUNDING = ("ReorderedCart", "Reordered", "Reordered32", "ReorderedField", "SmallResidue")
KNOWN = {
    **dict.fromkeys((*CHANGED, "LateMirror", "SmallElement", "BehindAClock", "MovedAndChanged"), "changed"),
    **dict.fromkeys(ROUNDING, "rounding"),
    **dict.fromkeys(("Timed", "NeverPaid", "MovedClass"), "same"),
    "BeganToTime": "inconclusive",
}
ONLY_COMPARED = {"BehindNoise": "changed"}


def behaviours(run):
    return {row["id"].removeprefix("versions:"): row["behaviour"] for row in json.loads(run.stdout)["environments"]}


@pytest.fixture(scope="module")
def compared(stacks, tmp_path_factory):
    targets = [f"versions:{name}" for name in (*KNOWN, *ONLY_COMPARED)]
    return behaviours(compare(*stacks, *targets, *REPLAY, "--json", cwd=tmp_path_factory.mktemp("compared")))


@pytest.fixture(scope="module")
def verified(stacks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verified")
    assert envaudit("pin", *(f"versions:{name}" for name in KNOWN), "--stack", stacks[0], cwd=folder).status == 0
    return behaviours(envaudit("verify", "--stack", stacks[1], "--json", cwd=folder))


@pytest.mark.parametrize(("name", "verdict"), {**KNOWN, **ONLY_COMPARED}.items())
def test_compare(compared, name, verdict):
    assert compared[name]["verdict"] == verdict, compared[name]


@pytest.mark.parametrize(("name", "verdict"), KNOWN.items())
def test_verify(verified, name, verdict):
    if name == "HiddenCart":  # no control reaches it, and a pin has too few plays to lean
        assert (verified[name]["verdict"], verified[name]["unjudged"]) == ("inconclusive", True)
    else:
        assert verified[name]["verdict"] == verdict, verified[name]


@pytest.mark.parametrize("name", ["Cart", "HiddenCart", "LateReward", "BehindAClock", "Reordered32", "Timed"])
def test_data_replay(stacks, tmp_path, name):
    envaudit("data", "collect", f"versions:{name}", "--stack", stacks[0], "--out", "d", cwd=tmp_path)
    run = envaudit("data", "replay", "d", "--stack", stacks[1], "--json", cwd=tmp_path)
    assert (behaviours(run)[name]["verdict"], run.status) == (KNOWN[name], int(KNOWN[name] == "changed"))
    assert behaviours(run)[name].get("left_out") == (['info["time"]'] if name in ("BehindAClock", "Timed") else None)


def test_a_pin_without_states_shows_a_late_change_by_its_lean(stacks, tmp_path):
    """As that of a simulator, whose state is too large to keep."""
    envaudit("pin", "versions:LateReward", "versions:Reordered", "--stack", stacks[0], cwd=tmp_path)
    pins = json.loads((tmp_path / "envaudit.pin.json").read_text())
    assert all(entry.pop("states") for entry in pins["environments"])
    (tmp_path / "envaudit.pin.json").write_text(json.dumps(pins))
    found = behaviours(envaudit("verify", "--stack", stacks[1], "--json", cwd=tmp_path))
    assert "reward is higher on NEW" in found["LateReward"]["detail"]
    assert "nothing leans one way in 48 plays" in found["Reordered"]["notes"][-1]


def test_a_change_behind_chaos_has_its_step_and_field(compared):
    places = [(compared[name]["field"], compared[name]["step"]) for name in ("LateReward", "LateMirror", "LongEpisode")]
    assert places == [("reward", 251), ("reward", 251), ("reward", 2500)]
    assert compared["Field"]["field"].startswith("observation[")


def test_what_was_not_looked_at_is_named(compared, verified):
    assert compared["Timed"]["left_out"] == ['info["time"]'] and compared["BeganToTime"]["unjudged"]
    for found in (compared, verified):
        assert found["NeverPaid"]["constant"] == ["reward"] and "constant" not in found["MovedClass"]
        assert any(note.startswith("rounding is shown") for note in found["Reordered"]["notes"])


def test_a_tie_that_the_last_digits_break_is_rounding_and_hides_no_change(stacks, tmp_path):
    targets = ("versions:Tie", "versions:TieAndWind")
    assert envaudit("pin", *targets, "--stack", stacks[0], cwd=tmp_path).status == 0
    for run in (
        compare(*stacks, *targets, *REPLAY, "--json", cwd=tmp_path),
        envaudit("verify", "--stack", stacks[1], "--json", cwd=tmp_path),
    ):
        assert [found["verdict"] for found in behaviours(run).values()] == ["rounding", "changed"]


@pytest.mark.parametrize(("name", "verdict"), [("Tie", "rounding"), ("TieAndWind", "changed")])
def test_a_tie_in_a_data_set(stacks, tmp_path, name, verdict):
    envaudit("data", "collect", f"versions:{name}", "--stack", stacks[0], "--out", "d", cwd=tmp_path)
    run = envaudit("data", "replay", "d", "--stack", stacks[1], "--json", cwd=tmp_path)
    assert behaviours(run)[name]["verdict"] == verdict
