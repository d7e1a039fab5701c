"""Environments whose pictures say who and when they are."""

import os
import time

import gymnasium as gym
import numpy as np


class Plain(gym.Env):
    """One colour, but for its top quarter, whose grey is twice the number of steps."""

    observation_space, action_space = gym.spaces.Box(0, 1e6, (1,)), gym.spaces.Discrete(3)

    def __init__(self, colour=(200, 30, 30), shape=(40, 48), fate=None, render_mode=None):
        self.colour, self.shape, self.fate, self.render_mode = colour, shape, fate, render_mode
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.steps]), {}

    def step(self, action):
        self.steps += 1
        if self.steps == 10 and self.fate:
            {"raises": lambda: 1 / 0, "dies": lambda: os._exit(3), "hangs": lambda: time.sleep(600)}[self.fate]()
        return np.float32([self.steps]), self.np_random.normal() + action, self.np_random.random() < 0.1, False, {}

    def render(self):
        frame = np.full((*self.shape, 3), self.colour, np.uint8)
        frame[: self.shape[0] // 4] = 2 * self.steps % 256
        return frame


def green(render_mode=None):
    return Plain((30, 200, 30), (64, 52))


def blue():
    return Plain((30, 30, 200), (20, 24))


def raises():
    return Plain(fate="raises")


def dies():
    return Plain(fate="dies")


def hangs():
    return Plain(fate="hangs")


class Blind(Plain):
    def render(self):
        return None


class Drifting(Plain):
    """From step 12 on, its reward is of the process."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps]), float(os.getpid() if self.steps >= 12 else 0), False, False, {}


class Revised(Drifting):
    """In NEW, the reward rounds from step 3 on, and is another from step 20 on."""

    def step(self, action):
        import release

        self.steps += 1
        reward = 1.0 + release.NEW * (1e-9 * (self.steps >= 3) + (self.steps >= 20))
        return np.float32([self.steps]), reward, False, False, {}
