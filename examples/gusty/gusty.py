"""A glider that has to hold its height in the wind. It has one fault, which README.md finds and fixes."""

import gymnasium as gym
import numpy as np


class Glider(gym.Env):
    def __init__(self):
        self.observation_space = gym.spaces.Box(-20.0, 20.0, (1,), np.float64)
        self.action_space = gym.spaces.Discrete(3)
        self.wind = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = self.np_random.uniform(-1, 1)
        return np.array([self.height]), {}

    def step(self, action):
        if self.np_random.random() < 0.05:
            self.wind = self.np_random.uniform(-0.3, 0.3)
        self.height += 0.2 * (action - 1) + self.wind
        return np.array([self.height]), -abs(self.height), bool(abs(self.height) > 10), False, {}


def make_env():
    return gym.wrappers.TimeLimit(Glider(), 200)
