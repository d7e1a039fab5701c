import types

import numpy as np
import pytest

from envaudit.trajectory.difference import Form, first_difference
from envaudit.trajectory.encoding import action_encoder
from envaudit.trajectory.play import Play, pack_plays, unpack_plays
from envaudit.trajectory.record import Outcome, OutcomeEncoder, Trajectory


def trajectory(*observations, info=None):
    encoded = [OutcomeEncoder().encode((seen, 0.0, False, False, info)) for seen in observations]
    return Trajectory(0, (), tuple(Outcome(step, step == 0, data) for step, data in enumerate(encoded)))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ({"goal": np.array([1.0, 2.0])}, {"goal": np.array([1.0, 2.5])}, ('observation["goal"][1]', "2.0", "2.5")),
        (np.eye(2), np.ones((2, 2)), ("observation[0][1]", "0.0", "1.0")),
        (np.array([np.nan, 0.0]), np.array([np.nan, -0.0]), ("observation[1]", "0.0", "-0.0")),
        (np.zeros(2), np.zeros(3), ("observation", "float64 array of shape (2,)", "float64 array of shape (3,)")),
        ((1, 2), (1, 2, 3), ("observation[2]", "absent", "3")),
        ({1: "a"}, {"1": "a"}, ("observation[1]", "'a'", "absent")),
        ({"b", "a"}, {"a"}, ("observation", "{'a', 'b'}", "{'a'}")),
        (1.0, np.float32(1), ("observation", "1.0 (float)", "1.0 (float32)")),
        (types.SimpleNamespace(force=1), types.SimpleNamespace(force=2), ("observation.force", "1", "2")),
        (np.array(["a", 1], object), np.array(["a", 2], object), ("observation[1]", "1", "2")),
        ("x" * 500 + "a", "x" * 500 + "b", ("observation", f"...{'x' * 20}a'", f"...{'x' * 20}b'")),
    ],
)
def test_the_first_gap_is_named_with_both_values(left, right, expected):
    difference = first_difference(trajectory(0, left, 1), trajectory(0, right, 2))
    assert (difference.step, difference.gap.field, difference.gap.left, difference.gap.right) == (1, *expected)


def test_a_trajectory_is_compared_as_far_as_both_got():
    assert first_difference(trajectory(0, 1), trajectory(0, 1, 2)) is None


@pytest.mark.parametrize("large", [lambda n: np.full(9000, n), lambda n: [n] * 9000])
def test_large_values_differ_by_their_digest(large):
    gap = first_difference(trajectory(0, info=large(1)), trajectory(0, info=large(2))).gap
    assert gap.field == "info" and gap.form is Form.DIGEST


def test_plays_cross_the_wire():
    actions = tuple(map(action_encoder().encode, [None, np.ones(3), {"a": 1}]))
    plays = [Play(5, 3, actions, whole_step=2), Play(6, 10), Play(7, 0, ())]
    assert unpack_plays(pack_plays(plays)) == plays
