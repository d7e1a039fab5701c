"""The verdicts on costs, from made-up samples and from planted faults far beyond any noise."""

import platform
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import compare
from hypothesis import given
from hypothesis import strategies as st

from envaudit.compare.costs import judging, measuring
from envaudit.compare.costs.explaining import in_order, native_gains, python_gains
from envaudit.compare.costs.words import bound, describe_cost
from envaudit.compare.options import CompareOptions
from envaudit.compare.report import summarise_comparison
from envaudit.compare.report_files import write_reports
from envaudit.compare.results import (
    Behaviour,
    Change,
    Comparison,
    Cost,
    Counted,
    Gain,
    GainOf,
    Pairing,
    Trend,
    comparison_meta,
)
from envaudit.core.codec import from_json, to_json
from envaudit.core.measurement import GROWTH, RESET, STEP, Counts
from envaudit.stats import ratio_interval, trimmed_interval
from envaudit.worker.jobs.costs import Sample
from envaudit.worker.jobs.functions import Work


def samples(rng, mean, noise, count=24):
    return [Sample(mean * factor, 1.0) for factor in np.exp(rng.normal(0, noise, count))]


def judged(ratio, noise=0.01, control_noise=0.01, name=STEP, scale=1.0):
    rng = np.random.default_rng(0)
    control = (samples(rng, 1, control_noise), samples(rng, 1, control_noise))
    return judging.judge_samples(
        name, samples(rng, scale, noise), samples(rng, scale * ratio, noise), control, 0.05, 0.95
    )


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(1, "same"), (1.03, "same"), (1.05, "inconclusive"), (1.1, "slower"), (0.9, "faster")]
)
def test_the_least_effect(ratio, verdict):
    cost = judged(ratio)
    assert cost.verdict == verdict and cost.low < ratio < cost.high


def test_a_noisy_control_withholds_a_small_effect_and_not_a_large_one():
    assert "noisy" in judged(1.1, control_noise=0.4).reason
    assert judged(3, control_noise=0.4).verdict is Trend.SLOWER


def test_growth_that_an_allocator_explains_is_the_same():
    assert judged(10, name=GROWTH, scale=4096).verdict is Trend.SAME
    assert judged(10, name=GROWTH, scale=1 << 20).verdict is Trend.LARGER


def counts(*per_call, counter="valgrind", actions="a"):
    """One count of a step, with so many instructions a call up to each of its marks."""
    marks = tuple((4 << place, round(each * (4 << place))) for place, each in enumerate(per_call))
    return Counts(counter, actions, {STEP: marks})


def counted(ratio, least=0.05):
    return judging.judge_counts(STEP, [counts(1e5)], [counts(1e5 * ratio)], least)


@pytest.mark.parametrize(
    ("ratio", "least", "verdict"),
    [
        (1.04, 0.05, "same"),
        (1.06, 0.05, "slower"),
        (0.94, 0.05, "faster"),
        (1.025, 0.02, "slower"),
        (1.008, 0.005, "inconclusive"),
        (1, 0.005, "inconclusive"),
    ],
)
def test_counts_are_held_against_the_least_effect_and_their_noise(ratio, least, verdict):
    assert counted(ratio, least).verdict == verdict


def test_counts_are_compared_over_the_same_calls():
    found = judging.judge_counts(STEP, [counts(100, 100, 900)], [counts(100, 102)], 0.05)
    assert (found.verdict, found.calls, found.ratio) == ("same", 8, 1.02)


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ([counts(120), counts(160)], "a count varies by 33.3%"),
        ([counts(200, counter="processor")], "different counters"),
        ([counts(200, actions="b")], "different actions"),
        ([Counts(missing={STEP: "no Valgrind"})], "no Valgrind"),
    ],
)
def test_counts_that_prove_nothing(new, reason):
    found = judging.judge_counts(STEP, [counts(110)], new, 0.05)
    assert found.verdict is Trend.INCONCLUSIVE and reason in found.reason


def test_a_third_interpreter_decides_where_one_count_is_odd():
    old, new = [counts(1000), counts(1030)], [counts(1030), counts(1031)]
    assert judging.is_in_doubt(judging.judge_counts(STEP, old, new, 0.02), 0.02)
    assert not judging.is_in_doubt(judging.judge_counts(STEP, old, new, 0.1), 0.1)
    assert judging.judge_counts(STEP, [*old, counts(1001)], [*new, counts(1029)], 0.02).verdict == "slower"
    assert judging.judge_counts(STEP, [*old, counts(1029)], [*new, counts(1001)], 0.02).verdict != "slower"


def timed(low, high):
    verdict = "slower" if low > 1.05 else "faster" if high < 1 / 1.05 else "inconclusive"
    return Cost(Trend("same" if 1 / 1.05 <= low <= high <= 1.05 else verdict), (low * high) ** 0.5, low, high)


@pytest.mark.parametrize(
    ("instructions", "time", "verdict", "decided_by", "unjudged"),
    [
        (1.08, (0.9, 1.3), "slower", "instructions", False),
        (1.08, (1.02, 1.04), "slower", "instructions", False),
        (1.3, (0.98, 1.02), "same", "time", False),
        (1.6, (0.93, 1.07), "inconclusive", None, False),
        (1.3, (0.7, 0.8), "faster", "time", False),
        (1, (1.8, 2.2), "slower", "time", False),
        (0.7, (1.8, 2.2), "slower", "time", False),
        (1, (0.85, 1.2), "same", "instructions", False),
        (1, (1.02, 1.2), "inconclusive", None, False),
        (1, (0.8, 1.4), "inconclusive", None, True),
        (0.7, (0.6, 1.4), "inconclusive", None, True),
        (0.7, (0.6, 1.1), "faster", "instructions", False),
        (0.7, (0.98, 1.02), "same", "time", False),
        (None, (1.1, 1.4), "slower", "time", False),
        (None, (0.9, 1.2), "inconclusive", None, False),
        (None, (0.9, 1.3), "inconclusive", None, True),
    ],
)
def test_one_verdict_from_both_kinds_of_evidence(instructions, time, verdict, decided_by, unjudged):
    cost = judging.weigh(timed(*time), instructions and counted(instructions), 0.05)
    assert (cost.verdict, cost.decided_by, cost.unjudged) == (verdict, decided_by, unjudged)
    assert from_json(Cost, to_json(cost)) == cost


@given(st.floats(0.3, 3), st.floats(0.3, 3), st.floats(1, 3))
def test_what_may_be_a_quarter_slower_never_passes(instructions, low, width):
    cost = judging.weigh(timed(low, low * width), counted(instructions), 0.05)
    assert low * width <= 1.25 or cost.unjudged or cost.verdict is Trend.SLOWER


def test_only_the_second_measurement_can_flag(monkeypatch):
    asked = []

    def second(sampler, names, terms, confidence):
        asked.append((list(names), confidence))
        return {"a": Cost(Trend.SLOWER), "b": Cost(Trend.SAME), "c": Cost(Trend.FASTER)}

    monkeypatch.setattr(measuring, "_sampled", second)
    first = {**dict.fromkeys("abc", Cost(Trend.SLOWER)), "d": Cost(Trend.SAME)}
    found = measuring.confirmed(None, None, None, first, measuring.Terms(0.05, 100, 1))
    assert [cost.verdict for cost in found.values()] == ["slower", "same", "inconclusive", "same"]
    assert asked == [(["a", "b", "c"], pytest.approx(1 - 0.05 / 100 / len(measuring.TIME_LOOKS)))]


@pytest.mark.parametrize(("again", "verdict"), [((0.98, 1.02), "same"), ((1.01, 1.15), "slower")])
def test_times_overrule_more_instructions_only_twice_over(monkeypatch, again, verdict):
    first, second = ({STEP: judging.weigh(timed(*time), counted(1.08), 0.05)} for time in ((0.98, 1.02), again))
    monkeypatch.setattr(measuring, "_sampled", lambda *_: second)
    assert measuring.confirmed(None, None, None, first, measuring.Terms(0.05, 100, 1))[STEP].verdict == verdict


class Rounds:
    """A sampler whose rounds each take a second."""

    def __init__(self):
        self.rounds = self.spent_seconds = 0
        self.taken = {STEP: 0, RESET: 0}

    def add_rounds(self, names, count):
        self.rounds = self.spent_seconds = self.rounds + count
        self.taken.update({name: self.taken[name] + count for name in names})


@pytest.mark.parametrize(("time", "rounds"), [((0.98, 1.02), 8), ((0.9, 1.1), 12), ((1.0, 1.2), 42), ((0.7, 1.3), 42)])
def test_a_cost_that_looks_slower_gets_more_samples(time, rounds):
    sampler, costs = Rounds(), {STEP: judging.weigh(timed(*time), None, 0.05), RESET: timed(1, 1)}
    terms = measuring.Terms(0.05, 1, 10)
    measuring.sample_until_settled(sampler, [STEP, RESET], measuring.TIME_LOOKS, terms, lambda: [costs])
    assert sampler.taken == {STEP: rounds, RESET: 8}


@pytest.mark.parametrize(
    ("time", "words"), [((0.8, 1.04), "not slower"), ((0.92, 1.1), "within 10%"), ((0.9, 1.4), "up to 40% slower")]
)
def test_an_open_cost_gives_its_bound(time, words):
    assert bound(STEP, timed(*time), 5) == words and words in describe_cost(STEP, timed(*time), 5)


@pytest.mark.parametrize(
    ("time", "heading", "tags"),
    [
        ((0.98, 1.02), "passed", []),
        ((0.9, 1.1), "passed, with 1 cost left open", ["skipped"]),
        ((0.9, 1.4), "could not judge, with 1 cost left open", ["error"]),
    ],
)
def test_reports_do_not_pass_over_an_open_cost(tmp_path, time, heading, tags):
    side = {"name": "a", "runtime": "venv", "python": "3.11", "packages": {}}
    row = Pairing("E", "E", "E", Behaviour(Change.SAME), costs={STEP: judging.weigh(timed(*time), None, 0.05)})
    comparison = Comparison(tmp_path, comparison_meta(CompareOptions(), side, side), (row,))
    write_reports(comparison)
    assert (tmp_path / "summary.md").read_text().splitlines()[0] == f"## envaudit compare: {heading}"
    assert [found.tag for found in ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase/*")] == tags
    assert ("grew by at most" in summarise_comparison(comparison)) == bool(tags)


def test_the_call_that_was_added_comes_before_what_it_calls():
    old = {"m:step": Work(10, 100, 9100), "m:encode": Work(10, 2000, 9000), "m:cell": Work(500, 7000, 7000)}
    new = {"m:step": Work(10, 140, 18140), "m:encode": Work(20, 4000, 18000), "m:cell": Work(1000, 14000, 14000)}
    gains = [(gain.function, gain.of, gain.old, gain.new) for gain in python_gains(old, new, 10)]
    assert gains == [("m:encode", "calls", 1, 2), ("m:cell", "calls", 50, 100)]
    assert python_gains(old, old, 10) == []


def test_native_gains_leave_out_the_interpreter():
    old = Counts(functions={STEP: {"python3:eval": 1000, "libsim:solve": 400, "libsim:collide": 100}})
    new = Counts(functions={STEP: {"python3:eval": 9000, "libsim:solve": 410, "libsim:collide": 300}})
    (gain,) = native_gains(old, new, STEP, 10)
    assert (gain.function, gain.old, gain.new) == ("libsim (most in collide)", 50, 71)


@pytest.mark.parametrize(("total", "first"), [(1300, "libsim"), (2000, "m:step")])
def test_a_library_comes_first_only_if_it_gained_most(total, first):
    counted = Counted(old=1000, new=total, gains=(Gain("libsim", GainOf.INSTRUCTIONS, 100, 300),))
    assert in_order([Gain("m:step", GainOf.CALLS, 1, 2)], counted)[0].function == first


@pytest.mark.parametrize("count", [4, 8, 30])
def test_the_interval_covers_as_often_as_it_says(count):
    rng, covered = np.random.default_rng(count), 0
    for _ in range(600):
        machine = rng.normal(0, 0.2, count)
        found = ratio_interval(list(0.1 + machine + 0.03 * rng.standard_t(3, count)), 0.95, list(machine))
        covered += found.low <= np.exp(0.1) <= found.high
    assert (0.9 if count == 8 else 0.93) < covered / 600 < 0.99  # a slope from eight pairs costs some coverage


def test_a_yardstick_narrows_the_interval_unless_the_sides_differ_in_it():
    machine = list(np.random.default_rng(1).normal(0, 0.2, 30))
    assert ratio_interval(machine, 0.95, machine).high < 1.001 < 1.02 < ratio_interval(machine, 0.95).high
    slowed = [value + 0.7 for value in machine]  # as by a thread that holds up all of one side
    assert ratio_interval(slowed, 0.95, slowed).low > 1.5


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=40))
def test_swapping_the_sides_mirrors_the_interval(values):
    found, mirrored = trimmed_interval(values, 0.95), trimmed_interval([-value for value in values], 0.95)
    assert found.low <= found.estimate <= found.high
    assert (found.low, found.high) == pytest.approx((-mirrored.high, -mirrored.low), abs=1e-9)


@pytest.mark.slow
def test_a_planted_slowdown_and_leak(stacks, tmp_path):
    run = compare(*stacks, "versions:Slower", "versions:Hoards", "--budget", 0.2, "--least-effect", 50, cwd=tmp_path)
    slower, hoards = (run.pairings[name]["costs"] for name in ("Slower", "Hoards"))
    assert run.status == 1 and slower[STEP]["remeasured"]
    assert (slower[STEP]["verdict"], slower[GROWTH]["verdict"], hoards[GROWTH]["verdict"]) == (
        "slower",
        "same",
        "larger",
    )


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc hands freed memory back when asked")
def test_freed_memory_does_not_hide_a_leak(stacks, tmp_path):
    run = compare(*stacks, "versions:HoardsInFreedMemory", "--budget", 0.01, "--least-effect", 100, cwd=tmp_path)
    assert run.pairings["HoardsInFreedMemory"]["costs"][GROWTH]["verdict"] == "larger"


@pytest.mark.slow
def test_a_failure_that_only_the_samples_meet_does_not_pass(stacks, tmp_path):
    run = compare(*stacks, "versions:FailsWhenTimed", cwd=tmp_path)
    assert run.status == 2 and "AssertionError" in run.stderr


@pytest.mark.slow
def test_costs_are_measured_on_the_steps_before_a_stored_move_is_refused(stacks, tmp_path):
    targets = "versions:OtherRules", "versions:ReshufflesLater"
    run = compare(*stacks, *targets, "--budget", 0.2, "--least-effect", 50, cwd=tmp_path)
    found = [(row["behaviour"]["verdict"], row["costs"][STEP]["verdict"]) for row in run.pairings.values()]
    assert found == [("changed", "slower"), ("inconclusive", "slower")]


def test_what_cannot_run_is_listed_after_every_change():
    rows = (
        Pairing("Idle", "Idle", "Idle", Behaviour(Change.INCONCLUSIVE, "it cannot run on either side")),
        Pairing("Quick", "Quick", "Quick", Behaviour(Change.SAME), costs={STEP: Cost(Trend.FASTER, 0.5)}),
        Pairing("Open", "Open", "Open", Behaviour(Change.INCONCLUSIVE, unjudged=True)),
        Pairing("Other", "Other", "Other", Behaviour(Change.CHANGED)),
    )
    assert [row.id for row in Comparison(None, {}, rows).news] == ["Other", "Open", "Quick", "Idle"]
