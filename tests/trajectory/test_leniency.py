import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envaudit.core.errors import UsageError
from envaudit.trajectory.decoding import node_of
from envaudit.trajectory.difference import Leniency, checked_field, value_gaps
from envaudit.trajectory.encoding import Encoder


def fields(left, right, **leniency):
    nodes = (node_of(Encoder().encode(value)) for value in (left, right))
    return [gap.field for gap in value_gaps("info", *nodes, Leniency(**leniency))]


@pytest.mark.parametrize(
    "spelling", ['info["a"]["t"]', "info.a.t", "info['a'].t", "info[a][t]", "info.*.t", "INFO.a.t"]
)
def test_spellings_of_a_field_ignore_the_same(spelling):
    left, right = ({"a": {"t": [n], "tt": n}, "t": n} for n in (1, 2))
    assert sorted(fields(left, right, ignored=(checked_field(spelling),))) == ['info["a"]["tt"]', 'info["t"]']


def test_an_element_or_an_absent_key_can_be_ignored():
    assert fields({"x": np.zeros(2), "y": 1}, {"x": np.ones(2)}, ignored=("info.x[0]", "info.y")) == ['info["x"][1]']


@pytest.mark.parametrize("text", ["time", "", "info[", "info. t"])
def test_a_field_that_cannot_match_is_refused(text):
    with pytest.raises(UsageError):
        checked_field(text)


@given(st.floats(), st.floats(), st.floats(1e-12, 10))
def test_tolerance_is_absolute(left, right, tolerance):
    is_same = Encoder().encode(left) == Encoder().encode(right) or abs(left - right) <= tolerance
    for wrap in (float, np.float64, lambda value: np.array([value])):
        assert (fields(wrap(left), wrap(right), tolerance=tolerance) == []) == is_same


@pytest.mark.parametrize(
    ("left", "right"),
    [(True, False), (np.uint8(0), np.uint8(255)), (2**70, 2**70 + 2), (np.float32(1), np.float64(1)), ("a", "b")],
)
def test_what_tolerance_does_not_excuse(left, right):
    assert fields(left, right, tolerance=1) == ["info"]
