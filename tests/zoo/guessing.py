"""Tasks with awkward spaces. In the first two, only a policy that reads and acts correctly scores near 1."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Chooser(gym.Env):
    observation_space = spaces.Dict({"hint": spaces.Discrete(2, start=5), "words": spaces.Text(4)})
    action_space = spaces.MultiDiscrete([2, 2], start=[5, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hint = int(self.np_random.integers(5, 7))
        return {"hint": self.hint, "words": "go"}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return {"hint": self.hint, "words": "go"}, self.score(action), True, False, {}

    def score(self, action):
        return float(action[0] == self.hint and action[1] == -1)


class Steerer(Chooser):
    action_space = spaces.Box(-1, 1, (1, 1), np.float64)

    def score(self, action):
        return float(action[0, 0]) * (1 if self.hint == 5 else -1)


class Painter(gym.Env):
    """Its pictures are noise, which no lossy format keeps."""

    def __init__(self):
        parts = {
            "picture": spaces.Box(0, 255, (32, 32, 3), np.uint8),
            "pair": spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]),
        }
        self.observation_space, self.action_space = spaces.Dict(parts), spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {"steps": 0}

    def step(self, action):
        self.steps += 1
        info = {"steps": self.steps, **({"odd": "yes"} if self.steps % 2 else {})}
        return self.observation_space.sample(), float(action[0]), False, self.steps == 3, info
