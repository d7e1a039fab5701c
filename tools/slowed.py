"""A real environment with a planted slowdown, for the calibration benchmark."""

from time import perf_counter

import gymnasium as gym


class Slowed(gym.Wrapper):
    """Each step is followed by busy waiting for a share of the time that it took."""

    def __init__(self, env, share):
        super().__init__(env)
        self.stretch = 1 + float(share)

    def step(self, action):
        started = perf_counter()
        outcome = self.env.step(action)
        end = started + (perf_counter() - started) * self.stretch
        while perf_counter() < end:
            pass
        return outcome


def make(id, share=0):
    return Slowed(gym.make(id, disable_env_checker=True), share)
