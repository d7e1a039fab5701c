import numpy as np
import pytest
from gymnasium import spaces

from envaudit.worker.apis.farama import read_space
from envaudit.worker.sampling import Sampler

SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.Box(-1, 2, (2, 3), np.float32),
    spaces.Box(0, 1, (), np.float64),
    spaces.Box(-np.inf, np.inf, (2,)),
    spaces.Box(0, 3, (2,), np.uint8),
    spaces.Tuple([spaces.MultiBinary(3), spaces.Discrete(2)]),
]


def draw(space, seed=0, info=None):
    sampler = Sampler(seed)
    return [sampler(None, read_space(space), None, info) for _ in range(200)]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_actions_are_valid_varied_and_follow_the_seed(space):
    actions = draw(space)
    assert all(map(space.contains, actions)) and len(set(map(str, actions))) > 3
    assert str(actions) == str(draw(space)) != str(draw(space, seed=1))
    assert space._np_random is None  # the environment's own generator was not touched


def test_masks_of_any_dtype_are_obeyed():
    assert set(draw(spaces.Discrete(4, start=1), info={"action_mask": [0.0, 1.0, 0.0, 1.0]})) == {2, 4}
    flat = {"action_mask": np.array([True, False, False, False, True])}
    assert {tuple(action) for action in draw(spaces.MultiDiscrete([2, 3]), info=flat)} == {(0, 2)}
