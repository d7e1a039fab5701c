"""The verdicts on costs, from made-up samples and from planted faults far beyond any noise."""

import platform

import numpy as np
import pytest
from harness import compare
from hypothesis import given
from hypothesis import strategies as st

from envaudit.compare import costs
from envaudit.compare.costs import GROWTH, STEP
from envaudit.compare.results import Cost, Trend
from envaudit.stats import ratio_interval, trimmed_interval
from envaudit.worker.jobs.costs import Sample


def samples(rng, mean, noise, count=24):
    return [Sample(mean * factor, 1.0) for factor in np.exp(rng.normal(0, noise, count))]


def judged(ratio, noise=0.01, control_noise=0.01, name=STEP, scale=1.0):
    rng = np.random.default_rng(0)
    control = (samples(rng, 1, control_noise), samples(rng, 1, control_noise))
    return costs.judge_samples(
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


def test_only_the_second_measurement_can_flag(monkeypatch):
    asked = []

    def second(sampler, names, terms, confidence):
        asked.append((names, confidence))
        return {"a": Cost(Trend.SLOWER), "b": Cost(Trend.SAME), "c": Cost(Trend.FASTER)}

    monkeypatch.setattr(costs, "_sampled", second)
    first = {**dict.fromkeys("abc", Cost(Trend.SLOWER)), "d": Cost(Trend.SAME)}
    found = costs.confirmed(None, None, None, first, costs.Terms(0.05, 100, 1))
    assert [cost.verdict for cost in found.values()] == ["slower", "same", "inconclusive", "same"]
    assert asked == [(["a", "b", "c"], pytest.approx(1 - 0.05 / 100 / len(costs.TIME_LOOKS)))]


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
