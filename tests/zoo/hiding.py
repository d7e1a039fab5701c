"""Faults that lie behind another, or behind slowness; and healthy environments that are easy to blame."""

import ctypes
import os
import random
import tempfile
import threading
import time

import gymnasium as gym
import numpy as np
from faultzoo import Walk
from subtle import RareSeeds


class Clocked(Walk):
    def info(self):
        return {"t": self.t, "wall": time.time(), "spent": time.perf_counter()}


class LeakBehindAClock(Clocked, RareSeeds):
    pass


class DrawBehindAClock(Clocked):
    def advance(self, action):
        super().advance(action)
        self.pos += np.random.default_rng().random(4) * (self.t == 30)


class LeakBehindALastDigit(RareSeeds):
    def observe(self):
        return self.pos * (1 + 2.0**-52 * np.random.default_rng().integers(4))


class LeakBehindChaos(RareSeeds):
    """Its last digits do not replay, and grow."""

    horizon = 200

    def advance(self, action):
        share = abs(self.pos) % 1
        self.pos = 3.99 * share * (1 - share) * (1 + 2.0**-52 * np.random.default_rng().integers(4))
        self.stale = 1.0


class IgnoresItsSeed(Clocked):
    def setup(self):
        self.own = np.random.default_rng(0)

    def begin(self, seed):
        self.pos = self.own.uniform(-1, 1, 4)

    def advance(self, action):
        self.pos = 0.9 * self.pos + 0.1 * action


class SlowRareLeak(Walk):
    """One seed in forty turns on a wind that is never turned off, and each reset takes 20 ms."""

    horizon = 400

    def setup(self):
        time.sleep(0.02)
        self.windy = False

    def begin(self, seed):
        time.sleep(0.02 * (seed is not None))
        self.pos += 0.01 * self.windy
        self.windy = self.windy or (seed is not None and seed % 40 == 37)


class QuickRareLeak(SlowRareLeak):
    def setup(self):
        self.windy = False

    def begin(self, seed):
        self.pos += 0.01 * self.windy
        self.windy = self.windy or (seed is not None and seed % 40 == 37)


class KeepsAFile(Walk):
    """A fork would share the file, and find in it what earlier forks wrote."""

    def setup(self):
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def begin(self, seed):
        if seed is not None and seed % 30 == 17:
            self.pos += self.file.tell() > 0
        self.file.write(b"x")


class DistrustsForks(Walk):
    def setup(self):
        self.pid = os.getpid()

    def begin(self, seed):
        assert os.getpid() == self.pid


class NeedsItsThread(Walk):
    def setup(self):
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.stop.wait, daemon=True)
        self.thread.start()

    def begin(self, seed):
        while not self.thread.is_alive():
            time.sleep(1)

    def close(self):
        self.stop.set()
        self.thread.join()


class SeedsFromNativeSeconds(Walk):
    def begin(self, seed):
        self.pos += ctypes.CDLL(None).time(None) % 1000


class LongRing(Walk):
    """Its buffers come round after 300 steps, when 300 MB of them have been returned."""

    horizon = 1000

    def setup(self):
        self.ring = [np.zeros(1 << 20, np.uint8) for _ in range(300)]

    def observe(self):
        self.ring[self.t % 300][::4096] = self.t // 300
        return self.ring[self.t % 300]


class Plodding(Walk):
    def advance(self, action):
        time.sleep(0.007)
        super().advance(action)


class Masked(Walk):
    """Offers its mask as sb3-contrib asks."""

    def action_masks(self):
        return [self.t % 3 == action for action in range(3)]

    def step(self, action):
        assert self.action_masks()[action], "an illegal move"
        return super().step(action)


def masked_and_wrapped():
    return gym.wrappers.TimeLimit(Masked(), 30)


class DrawsThroughALibrary(Walk):
    def setup(self):
        self.unused = np.random.random()
        while self.unused < 0.7:  # this decides only how far the generator has moved
            self.unused = np.random.random()

    def advance(self, action):
        super().advance(action)
        self.pos += np.random.mtrand._rand.random_sample(4)  # the offending call, made as scipy makes it
        self.unused = np.random.random()


class OldStyle:
    action_space = gym.spaces.Discrete(2)

    def reset(self):
        return 0

    def step(self, action):
        return 0, 0.0, False, {}


class OldStyleWithSeed(OldStyle):
    def reset(self, seed=None):
        return 0, 1


class FourValues(OldStyle):
    def reset(self, seed=None):
        return 0, {}


class BreaksItsOwnApi(FourValues, gym.Env):
    pass


class Tensor:
    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numbers)


def tensor_policy(observation):
    return Tensor([int(observation[0] > 0)])


class LogsItsSecrets(Walk):
    def __init__(self, api_key, has_key):
        super().__init__()
        assert api_key.startswith("FAKE")
        self.api_key = api_key

    def info(self):
        return {"log": os.path.expanduser(f"~/runs/{self.api_key}/{os.getpid()}.log")}


class DealsByChance(Walk):
    """Its one legal move is unseeded, so stored moves soon become illegal."""

    def info(self):
        self.legal = random.SystemRandom().randrange(3)
        return {"action_mask": np.eye(3, dtype=np.int8)[self.legal]}

    def advance(self, action):
        if action != self.legal:
            raise ValueError("an illegal move")


class DislikesASeed(Walk):
    """Only a run of seeded resets gets to it."""

    def begin(self, seed):
        if seed == 1:
            raise ValueError("not this seed")

    def info(self):
        return {"now": time.time()}


class ListsASet(Walk):
    def info(self):
        return {"words": ["".join(set("abcdefghijklmnopqrstuvwxyz"))] * 3}


class JoinsASet(Walk):
    def info(self):
        return {"words": "".join(set("abcdefghijklmnopqrstuvwxyz"))}


class ListsASetAndTheTime(JoinsASet):
    def info(self):
        return {"both": [super().info()["words"], time.time()]}
