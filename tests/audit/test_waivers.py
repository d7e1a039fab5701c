import pytest

from envaudit.audit.checks import PHASES
from envaudit.audit.options import Waiver, stale_waivers, waived
from envaudit.audit.rows import Finding, Row, Verdict
from envaudit.core.causes import Cause
from envaudit.core.errors import UsageError

LEAK = Finding(Verdict.LEAKY, "a leak", "reuse", Cause.STATE_LEAK, 'info["stats"]["t"]')
CRASH = Finding(Verdict.CRASHED, "a crash", "gen")


def row(*findings, phases=PHASES):
    return Row("Maze[big]-v0", "maze", "python", "mine", "venv", phases=phases, findings=findings)


@pytest.mark.parametrize(
    ("terms", "covers"),
    [
        ({}, True),
        ({"target": "Maze[big]-v0"}, True),
        ({"target": "Other*"}, False),
        ({"Verdict": "Leaky", "cause": "state-leak", "field": "info.stats"}, True),
        ({"verdict": "aliased"}, False),
        ({"cause": "clock"}, False),
        ({"field": "info.stat"}, False),
    ],
)
def test_a_waiver_covers_only_what_it_names(terms, covers):
    assert waived(row(LEAK), [Waiver.of({"target": "Maze*", "reason": "known", **terms})]).fails is not covers


def test_another_finding_still_fails():
    assert waived(row(LEAK, CRASH), [Waiver("*", "known", "leaky")]).fails


def test_a_waiver_is_stale_only_where_its_phases_ran():
    waivers = [Waiver("*", "known", "leaky")]
    assert stale_waivers(waivers, [row()]) and not stale_waivers(waivers, [row(LEAK)])
    assert not stale_waivers(waivers, [row(phases=("replay",))])


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"target": "A"}, "needs a reason"),
        ({"target": "A", "reason": " "}, "needs a reason"),
        ({"reason": "r"}, "needs a target"),
        ({"target": "A", "reson": "r"}, "Did you mean reason"),
        ({"target": "A", "reason": "r", "verdict": "leeky"}, "Did you mean leaky"),
        ({"target": "A", "reason": "r", "field": "obs"}, "Did you mean observation"),
        ({"target": 3, "reason": "r"}, "must be a string"),
    ],
)
def test_mistakes_are_named(table, words):
    with pytest.raises(UsageError, match=words):
        Waiver.of(table)
