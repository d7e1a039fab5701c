from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from envaudit.experiment.analysis import judge_returns, judge_successes
from envaudit.stats import paired
from envaudit.stats.single import mean_interval, rate_interval


@given(st.integers(0, 300), st.integers(1, 300))
def test_counts_agree_with_scipy(first, second):
    exact = stats.binomtest(first, first + second)
    assert paired.mcnemar(first, second) == paired.mcnemar(second, first) == pytest.approx(exact.pvalue)
    assert astuple(rate_interval(first, first + second, 0.95))[1:] == pytest.approx(exact.proportion_ci(), abs=1e-9)


def test_known_tables():
    assert (paired.mcnemar(0, 0), paired.mcnemar(0, 6), paired.mcnemar(1, 7)) == pytest.approx((1, 1 / 32, 9 / 128))
    # One of 10 pairs each way: 2 / 12 - 2 / 12, give or take 1.96 * sqrt(4 / 12 / 12).
    assert astuple(paired.rate_difference(1, 1, 10, 0.95)) == pytest.approx((0, -0.32666, 0.32666), abs=1e-5)


def test_means_agree_with_scipy():
    values = np.random.default_rng(0).normal(0.2, 1, 300)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert astuple(mean_interval(values.tolist(), 0.95))[1:] == pytest.approx(student)
    theirs = stats.bootstrap([values], np.mean, method="percentile", random_state=1).confidence_interval
    assert astuple(paired.bootstrap_interval(values.tolist(), 0.95))[1:] == pytest.approx(theirs, abs=0.006)
    exact = stats.permutation_test([values[:12]], np.mean, permutation_type="samples").pvalue
    assert paired.sign_flip(values[:12].tolist()) == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize(
    ("draw", "most_false", "least_covered"),
    [
        (lambda rng: rng.normal(size=10), 0.06, 0.935),
        (lambda rng: rng.normal(size=40), 0.06, 0.935),
        (lambda rng: rng.exponential(size=40) - rng.exponential(size=40), 0.06, 0.935),
        (lambda rng: rng.binomial(1, 0.05, 40) - rng.binomial(1, 0.05, 40), 0.06, 0.92),
        (lambda rng: rng.exponential(size=40) - 1, 0.075, 0.92),
    ],
    ids=["normal 10", "normal 40", "long tails", "sparse", "skewed"],
)
def test_false_alarms_and_coverage_of_returns(draw, most_false, least_covered):
    rng = np.random.default_rng(1)
    found = [judge_returns(draw(rng).tolist(), None, 0.95, resamples=999) for _ in range(1500)]
    false = np.mean([each.verdict != "inconclusive" for each in found])
    covered = np.mean([each.difference.low <= 0 <= each.difference.high for each in found])
    print(f"false alarms {false:.1%}, coverage {covered:.1%}")
    assert false <= most_false and covered >= least_covered


@pytest.mark.parametrize(("old", "new", "pairs"), [(0.5, 0.5, 40), (0.9, 0.9, 20), (0.7, 0.6, 40), (0.99, 0.89, 100)])
def test_false_alarms_and_coverage_of_successes(old, new, pairs):
    rng = np.random.default_rng(2)
    found = [judge_successes(*((rng.random(pairs) < p).tolist() for p in (old, new)), 0.1, 0.95) for _ in range(1500)]
    false = np.mean([each.verdict in (("better", "worse") if old == new else ("equivalent",)) for each in found])
    covered = np.mean([each.difference.low <= new - old <= each.difference.high for each in found])
    print(f"false verdicts {false:.1%}, coverage {covered:.1%}")
    assert false <= 0.05 and covered >= 0.935


def test_verdicts():
    noise = np.random.default_rng(3).normal(size=40)
    cases = {"better": (noise + 3, 1), "worse": (noise - 3, None), "equivalent": (noise + 3, 5)}
    assert [judge_returns(each.tolist(), margin, 0.95).verdict for each, margin in cases.values()] == list(cases)
    assert judge_returns([0.0] * 10, 0, 0.95).verdict == "equivalent"
    for differences, margin in (([0.0] * 9, 1), ([0.0] * 40, None), ([1.0] * 4 + [0.0] * 36, None)):
        assert judge_returns(differences, margin, 0.95).verdict == "inconclusive"
    assert judge_successes([True] * 5, [True] * 5, 0.1, 0.95).verdict == "inconclusive"


def test_trials_of_one_seed_are_not_independent_pairs():
    rng, seeds = np.random.default_rng(4), np.repeat(range(5), 20).tolist()

    def verdict(shift):
        differences = rng.normal(shift, 28, 5)[seeds] + rng.normal(0, 7, 100)
        return judge_returns(differences.tolist(), None, 0.95, 499, seeds).verdict

    assert np.mean([verdict(0) != "inconclusive" for _ in range(500)]) <= 0.06
    assert verdict(200) == "better"
