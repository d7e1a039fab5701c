"""How the steps of a history and its two ends make one judgement."""

from dataclasses import replace

import pytest

from envaudit.compare.options import CompareOptions
from envaudit.compare.results import Behaviour, Change, Comparison, Cost, Pairing, Trend, comparison_meta
from envaudit.core.measurement import STEP
from envaudit.history.outcome import Outcome
from envaudit.history.results import History, Release

SIDE = {"name": "", "python": "3", "packages": {}}


def row(verdict, accepted=None):
    cost = Cost(Trend.INCONCLUSIVE, 1.3, 0.9, 2, unjudged=True) if verdict == "noisy" else Cost(Trend(verdict), 1, 1, 1)
    return Pairing("A-v0", "A-v0", "A-v0", Behaviour(Change.SAME), {}, {STEP: cost}, accepted=accepted)


@pytest.mark.parametrize(
    ("first", "second", "ends", "judgement"),
    [
        (row("slower"), row("faster"), row("same"), "passed"),
        (row("faster"), row("slower"), row("same"), "failed"),
        (row("slower"), row("faster"), row("slower"), "failed"),
        (row("same"), row("same"), row("slower"), "failed"),
        (row("same"), row("same"), row("noisy"), "could not judge"),
        (row("slower", {STEP: "meant"}), row("same"), row("slower", {STEP: "meant"}), "passed"),
        (row("slower", {STEP: "meant"}), row("same"), row("slower"), "failed"),  # more than was accepted
    ],
)
def test_three_commits(first, second, ends, judgement, tmp_path):
    a, b, c = releases = tuple(Release(name, "", "", commit=name, ids=("A-v0",)) for name in "abc")
    history = History(tmp_path, {"terms": {"targets": [], "limit": 0}}, releases)
    for sides, found in (((a, b), first), ((b, c), second), ((a, c), ends)):
        Comparison(history.comparison_folder(*sides), comparison_meta(CompareOptions(), SIDE, SIDE), (found,)).save()
    assert replace(Outcome.of_last_call(history), forgives=True).judgement.value == judgement
