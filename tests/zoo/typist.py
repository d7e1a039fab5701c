"""An environment whose action space is a default `Text`. It needs only gymnasium."""

import gymnasium as gym


class Typist(gym.Env):
    def __init__(self):
        self.action_space = gym.spaces.Text(8)
        self.observation_space = gym.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(9)), {}

    def step(self, action):
        return len(action), float(ord(action[0])), len(action) == 8, False, {}
