"""Real environments with planted slowdowns, for the calibration benchmark. All sizes are for one call."""

import os
import time

import gymnasium as gym
import gymnasium.envs.box2d
import gymnasium.envs.mujoco
import minigrid  # noqa: F401 (it registers its environments)
import numpy as np


def chain(length):
    """Each entry names the next, in an order that no prefetcher guesses."""
    entries = np.arange(length, dtype=np.uint32)
    entries *= 1_664_525
    entries += 1_013_904_223
    entries &= length - 1
    return memoryview(entries)


CHAINS = {False: chain(1 << 12), True: chain(1 << 25)} if os.environ.get("SLOWED_READS") else {}
SMALL = np.ones(4)


class Slowed(gym.Wrapper):
    def __init__(self, env, step_work=0, reset_work=0, sleep=0, reads=0, misses=False):
        super().__init__(env)
        self.step_work, self.reset_work, self.sleep, self.reads, self.misses = (
            step_work,
            reset_work,
            sleep,
            reads,
            misses,
        )
        self.owed_work = self.owed_sleep = 0.5e-3
        self.place = os.getpid() % 4096

    def work(self, units):
        """Small arrays and plain Python, as in most environments."""
        self.owed_work += units
        while self.owed_work >= 0.5:
            self.owed_work -= 1
            {"sum": float((SMALL + SMALL)[0])}.get("sum")

    def reset(self, **arguments):
        self.work(self.reset_work)
        return self.env.reset(**arguments)

    def step(self, action):
        self.work(self.step_work)
        self.owed_sleep += self.sleep
        if self.owed_sleep >= 1e-3:  # the system cannot sleep for the few microseconds of a fast step
            time.sleep(self.owed_sleep)
            self.owed_sleep = 0
        if self.reads:
            entries, place = CHAINS[self.misses], self.place
            for _ in range(self.reads):
                place = entries[place]
            self.place = place
        return self.env.step(action)


def make(id, **planted):
    return Slowed(gym.make(id, disable_env_checker=True), **planted)
