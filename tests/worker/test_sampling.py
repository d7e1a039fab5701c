import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from envaudit.worker.apis import Stopwatch, adapt
from envaudit.worker.apis.farama import read_space
from envaudit.worker.apis.spaces import Space, box, compound, discrete
from envaudit.worker.failures import Unusable
from envaudit.worker.jobs.probe import declared_by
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


@pytest.mark.parametrize("native", [*SPACES, spaces.Dict(a=spaces.MultiDiscrete([2, 3], start=[1, -1]))], ids=str)
def test_the_tree_alone_draws_and_knows_valid_actions(native):
    def plain(space):
        parts = {key: plain(part) for key, part in space.keyed_parts()}
        parts = tuple(parts.values()) if isinstance(space.parts, tuple) else parts or None
        return Space(**{**vars(space), "native": None, "parts": parts})

    space, sampler = plain(read_space(native)), Sampler(0)
    actions = [sampler(None, space, None, None) for _ in range(50)]
    assert all(map(native.contains, actions)) and len(set(map(str, actions))) > 3
    assert all(map(space.contains, actions)) and not space.contains("text") and not space.contains(np.full(7, 0.5))


def test_the_tree_obeys_a_mask_or_says_that_it_cannot():
    space, sampler = compound({"move": discrete(3, start=1), "force": box(0, 1, (2,), "float32")}), Sampler(0)
    assert {sampler(None, space, None, {"action_mask": {"move": [0, 1, 0]}})["move"] for _ in range(20)} == {2}
    assert not space.contains({"move": 4, "force": [0.0, 1.0]}) and space.contains({"move": 3, "force": [0.0, 1.0]})
    for mask in ([0, 1, 0], {"force": [1, 0]}):
        with pytest.raises(Unusable, match="no action can be drawn from its Dict"):
            sampler(None, space, None, {"action_mask": mask})


def test_a_space_that_is_resized_in_place_is_followed():
    class Shrinking(gymnasium.Env):
        action_space = spaces.Discrete(50)

    env, sampler = adapt(Shrinking(), Stopwatch(time.perf_counter)), Sampler(0)
    assert max(env.next_action(sampler) for _ in range(20)) > 1
    env.env.action_space.n = 2
    assert {env.next_action(sampler) for _ in range(20)} == {0, 1}
    assert declared_by(env)["action_space"] == "Discrete(2)"


def test_a_space_that_cannot_be_read_or_printed_is_still_played():
    class OnDevice:
        def __array__(self, *_, **__):
            raise TypeError("copy it to the host first")

    class Custom(spaces.Space):
        nvec = OnDevice()

        def sample(self):
            return 7

        def __repr__(self):
            raise NotImplementedError

    assert set(draw(Custom())) == {7} and str(read_space(Custom())) == "Custom"
