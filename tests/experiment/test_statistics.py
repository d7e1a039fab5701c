from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from envaudit.experiment.analysis import judge_returns, judge_successes
from envaudit.stats import mcnemar, mean_bounds, mean_interval, rate_difference, rate_interval, sign_flip


@given(st.integers(0, 300), st.integers(1, 300))
def test_counts_agree_with_scipy(first, second):
    exact = stats.binomtest(first, first + second)
    assert mcnemar(first, second) == mcnemar(second, first) == pytest.approx(exact.pvalue)
    assert astuple(rate_interval(first, first + second, 0.95))[1:] == pytest.approx(exact.proportion_ci(), abs=1e-9)


def test_known_tables():
    assert (mcnemar(0, 0), mcnemar(0, 6), mcnemar(1, 7)) == pytest.approx((1, 1 / 32, 9 / 128))
    # One of 10 pairs each way: 2 / 12 - 2 / 12, give or take 1.96 * sqrt(4 / 12 / 12).
    assert astuple(rate_difference(1, 1, 10, 0.95)) == pytest.approx((0, -0.32666, 0.32666), abs=1e-5)


def test_means_agree_with_scipy():
    values = np.random.default_rng(0).normal(0.2, 1, 300)
    symmetric, skewed = np.r_[values, 1 - values], np.exp(values)
    student = stats.ttest_1samp(symmetric, 0).confidence_interval()
    assert astuple(mean_interval(symmetric.tolist(), 0.95))[1:] == pytest.approx(student)
    student, ours = stats.ttest_1samp(skewed, 0).confidence_interval(), mean_interval(skewed.tolist(), 0.95)
    assert ours.low == pytest.approx(student.low) and ours.high > student.high
    exact = stats.permutation_test([values[:12]], np.mean, permutation_type="samples").pvalue
    assert sign_flip(values[:12].tolist()) == pytest.approx(exact, abs=0.015)


DIFFERENCES = {
    "normal": stats.norm(),
    "long tails (Student, 3)": stats.t(3),
    "exponential": stats.expon(),
    "lognormal": stats.lognorm(1),
    "Pareto, 3": stats.pareto(3),
    "counts (Poisson, 1)": stats.poisson(1),
    "nine in ten are 0": stats.rv_discrete(values=([-1, 0, 1], [0.05, 0.9, 0.05]))(),
    # The method was chosen without these.
    "Weibull, 0.7": stats.weibull_min(0.7),
    "Gumbel": stats.gumbel_l(),
    "episode lengths (geometric)": stats.geom(0.05),
    "piled up at a cap (beta)": stats.beta(5, 0.5),
    "one in three fails": stats.bernoulli(1 / 3),
}


@pytest.mark.parametrize("pairs", [10, 20, 40, 100])
@pytest.mark.parametrize("name", DIFFERENCES)
def test_false_verdicts_and_power_on_returns(name, pairs):
    """A false verdict of any kind needs an interval that misses the truth."""
    source = DIFFERENCES[name]
    samples = source.rvs(size=(20_000, pairs), random_state=np.random.default_rng(1)) - source.mean()
    low, high = mean_bounds(samples, 0.95)
    missed = np.mean((low > 0) | (high < 0))
    effect = 2.8 * source.std() / np.sqrt(pairs)  # found four times in five, if the spread were known and normal
    power = np.mean([low + effect > 0, high - effect < 0])
    reach = stats.t.ppf(0.975, pairs - 1) * stats.sem(samples, axis=1)
    means = samples.mean(axis=1)
    students = np.mean(abs(means) > reach), np.mean([means + effect > reach, means - effect < -reach])
    print(f"\n{name}, {pairs}: missed {missed:.1%}, power {power:.0%}; Student {students[0]:.1%}, {students[1]:.0%}")
    assert missed <= 0.053  # 5%, and two standard errors of the simulation
    assert power >= students[1] * (0.9 if name == "normal" and pairs >= 40 else 0.5)


@pytest.mark.parametrize("pairs", [10, 40])
def test_the_whole_judgement_holds_its_rate_on_skewed_returns(pairs):
    samples = np.random.default_rng(1).exponential(size=(600, pairs)) - 1
    verdicts = [judge_returns(sample.tolist(), None, 0.95, resamples=199).verdict for sample in samples]
    assert np.mean([verdict != "inconclusive" for verdict in verdicts]) <= 0.05
    assert judge_returns((samples[0] - 5).tolist(), None, 0.95).verdict == "worse"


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
