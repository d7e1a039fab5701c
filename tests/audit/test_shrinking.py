from hypothesis import given
from hypothesis import strategies as st

from envaudit.audit.diagnosis.leaks import Allowance, shortest, shrink


@given(st.sets(st.integers(0, 99), min_size=1, max_size=4))
def test_just_what_matters_is_left(needed):
    assert shrink(range(100), lambda kept: needed <= set(kept), Allowance(tries=500)) == sorted(needed)


@given(st.integers(0, 10))
def test_a_search_that_is_cut_short_still_fails(tries):
    assert {3, 60} <= set(shrink(range(100), lambda kept: {3, 60} <= set(kept), Allowance(tries)))


@given(st.integers(0, 1000))
def test_a_length_is_within_twice_the_least(least):
    assert least <= shortest(1000, lambda length: length >= least, Allowance()) <= 2 * least
