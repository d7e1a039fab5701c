"""The tests of rounding, on tables alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from envaudit.compare.rounding.controls import excess
from envaudit.compare.rounding.leaning import leans, profile_of
from envaudit.stats import signed_rank_chance
from envaudit.trajectory.encoding import sums_of
from envaudit.trajectory.numbers import Scale

SCALE, SPAN = Scale(2e-6, 1.0), 80


@given(st.lists(st.integers(-50, 50).filter(bool), min_size=2, max_size=20, unique_by=abs))
def test_the_chance_of_a_lean_is_wilcoxons(gaps):
    assert signed_rank_chance(np.array(gaps, float)) == pytest.approx(stats.wilcoxon(gaps, method="exact").pvalue)


def profiles(rng, late_bonus=0.0):
    """Of 48 plays with skewed rewards."""
    rewards = rng.exponential(size=(48, SPAN + 1, 1))
    rewards[:, 60:] += late_bonus
    return [profile_of({"reward": reward, "observation": rng.normal(size=(SPAN + 1, 5))}, SPAN) for reward in rewards]


def test_two_samples_of_one_environment_do_not_lean_and_a_late_change_does():
    rng = np.random.default_rng(0)
    samples = [profiles(rng) for _ in range(12)]
    assert not any(leans(old, new, SCALE, SPAN) for number, old in enumerate(samples) for new in samples[:number])
    (lean,) = leans(samples[0], profiles(rng, late_bonus=0.6), SCALE, SPAN)
    assert lean.field == "reward" and lean.gaps.mean() > 0


@pytest.mark.parametrize(
    ("gap", "control", "expected"),
    [(1e-5, 1e-5, None), (1e-3, 1e-5, True), (1e-3, 0, False), (1e-7, 0, None), (1e-3, 1e-3, None)],
)
def test_a_gap_is_held_against_its_controls(gap, control, expected):
    steps = np.arange(50.0)[:, None]
    old, new, disturbed = ({"observation": 0.5 + rate * steps} for rate in (gap, 0, control))
    found = excess(old, new, [disturbed], SCALE)
    assert (found and found.is_reached) is expected


@given(st.integers(1025, 5000), st.data())
def test_sums_show_a_change_of_any_one_element(size, data):
    array = np.random.default_rng(size).uniform(-1, 1, size).astype(np.float32)
    changed = array.copy()
    changed[data.draw(st.integers(0, size - 1))] += data.draw(st.sampled_from([1e-3, np.nan, np.inf]))
    assert abs(sums_of(changed) - sums_of(array)).max() > 1e-4
    assert abs(sums_of(np.nextafter(array, 9)) - sums_of(array)).max() < SCALE.precision
