"""Each planted difference between two stacks, beside those that must not count."""

from xml.etree import ElementTree

import pytest
from harness import REPLAY, compare

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("behaviour")]

KNOWN = {
    "Steady": ("same", None, None),
    "Reward": ("changed", "reward", 17),
    "Slight": ("changed", "observation", 1),
    "Tiny": ("changed", "reward", 17),
    "Chaos": ("rounding", "observation", 1),
    "BehindRounding": ("changed", "reward", 20),
    "StateBehindRounding": ("changed", "observation[1]", 12),
    "BehindChaos": ("changed", "reward", 200),
    "BreaksOnFurtherSeeds": ("broken", None, 0),
    "SmallReward": ("changed", "observation", 1),
    "Renamed": ("same", None, None),
    "HugeRounding": ("changed", "reward", 17),
    "Rounded32": ("rounding", "reward", 1),
    "WideRounding": ("rounding", "observation", 0),
    "Frozen": ("changed", "observation[2]", 0),
    "Untouched": ("same", None, None),
    "Retyped": ("same", None, None),
    "Picture": ("changed", "observation[5][6][1]", 9),
    "Pair": ("changed", 'reward["blue"]', 4),
    "Bounds": ("changed", None, None),
    "limited": ("changed", None, None),
    "Unbounded": ("same", None, None),
    "Breaks": ("broken", None, 30),
    "Unmakeable": ("broken", None, None),
    "Mended": ("fixed", None, 30),
    "AlwaysFails": ("inconclusive", None, 30),
    "Unsteady": ("inconclusive", None, None),
    "BecameUnsteady": ("inconclusive", None, None),
    "HashOrder": ("same", None, None),
    "Leaky": ("same", None, None),
    "FarOut": ("same", None, None),
}
IDS = ("Bumped-v2", "Kept-v0", "Kept-v1", "Gone-v0", "Fresh-v0")


@pytest.fixture(scope="module")
def run(stacks, tmp_path_factory):
    targets = [*(f"versions:{name}" for name in KNOWN), *IDS]
    return compare(*stacks, *targets, "--import", "versions", *REPLAY, cwd=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("name", KNOWN)
def test_verdict_field_and_step(run, name):
    found, (verdict, field, step) = run.pairings[name]["behaviour"], KNOWN[name]
    assert (found["verdict"], found["step"]) == (verdict, step), found["detail"]
    assert found["field"] is None if field is None else found["field"].startswith(field)


def test_what_is_said_about_a_difference(run):
    said = {name: row["behaviour"] for name, row in run.pairings.items()}
    old, new = map(float, said["Reward"]["values"])
    assert new - old == pytest.approx(0.07) == said["Reward"]["largest"]["gap"]
    assert said["Chaos"]["first"]["gap"] < 1e-15 < 0.9 < said["Chaos"]["largest"]["gap"]
    assert said["BehindRounding"]["first"]["step"] == 1
    assert said["Frozen"]["became_constant"] == ["observation[2]"]
    assert (said["Untouched"]["unmoved"], said["Steady"]["unmoved"]) == (["observation[2]"], [])
    assert said["Bounds"]["declared"] == ["action_space.low was -1, is -2"]
    assert said["limited"]["declared"] == ["episode limit was 5000, is 2000"]
    assert len(said["Retyped"]["notes"]) == len(said["Unbounded"]["notes"]) == 2
    assert [said[name]["unjudged"] for name in ("Unsteady", "BecameUnsteady")] == [False, True]


def test_ids_meet_themselves_or_their_predecessors(run):
    rows = [run.pairings[name] for name in IDS]
    assert [
        (r["old_id"], r["new_id"], r["behaviour"]["verdict"], r["behaviour"]["announced"], r["fails"]) for r in rows
    ] == [
        ("Bumped-v2", "Bumped-v3", "changed", True, False),
        ("Kept-v0", "Kept-v0", "same", False, False),
        ("Kept-v0", "Kept-v1", "changed", True, False),
        ("Gone-v0", None, "removed", False, True),
        (None, "Fresh-v0", "added", False, False),
    ]


def test_the_reports_give_changes_only_and_the_worst_first(run):
    assert run.status == 1
    assert (
        run.stdout.index("Breaks  broken") < run.stdout.index("Reward  changed") < run.stdout.index("Chaos  rounding")
    )
    assert "versions:Steady" not in run.stdout and "Reward, changed" in (run.out / "summary.md").read_text()
    suite = ElementTree.parse(run.out / "junit.xml").getroot()
    assert int(suite.get("failures")) == sum(row["fails"] for row in run.pairings.values())


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["versions:Chaos"], 0),
        (["versions:Unsteady"], 2),
        (["versions:Steady", "versions:BecameUnsteady"], 2),
        (["versions:Timed", "--ignore", "info.time"], 0),
        (["versions:Reward", "--tolerance", "0.1"], 0),
        (["versions:FarOut", "--policy", "versions:push_right"], 1),
        (["versions:Reward", "--exit-zero"], 0),
        (["Nothing-v0"], 2),
        (["Kept-v0", "--import", "absent_module"], 2),
    ],
)
def test_exit_status(stacks, tmp_path, arguments, status):
    assert compare(*stacks, *arguments, *REPLAY, cwd=tmp_path).status == status
