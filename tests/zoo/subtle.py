"""Faults that a plain replay misses, or whose cause is easy to mistake, with their healthy twins."""

import datetime
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import gymnasium as gym
import numpy as np
from faultzoo import Case13, Flock, Turns, Walk


class RareSeeds(Walk):
    """An earlier episode shows in one seed of 30."""

    def setup(self):
        self.stale = 0.0

    def begin(self, seed):
        if seed is not None and seed % 30 == 17:
            self.pos += self.stale

    def advance(self, action):
        super().advance(action)
        self.stale = 1.0


class SlowAtFirst(RareSeeds):
    """Only the first instance of a process is slow to make, as where the constructor imports."""

    is_warm = False

    def setup(self):
        super().setup()
        time.sleep(0 if SlowAtFirst.is_warm else 0.3)
        SlowAtFirst.is_warm = True


class LeaksItsMask(Walk):
    """A move that is legal on a used instance is refused by a new one."""

    def setup(self):
        time.sleep(0.02)
        self.legal = 0

    def begin(self, seed):
        if seed is not None and self.legal:
            self.legal = 2

    def advance(self, action):
        if action != self.legal:
            raise ValueError("an illegal move")
        super().advance(action)
        self.legal = self.legal or 1

    def info(self):
        return {"action_mask": np.eye(3, dtype=np.int8)[self.legal]}


class LateLeak(Walk):
    """One step of a thousand, by one unit in the last place."""

    horizon = 2000
    resets = 0

    def begin(self, seed):
        self.resets += 1

    def reward(self):
        return float(np.nextafter(1.0, 2)) if self.t == 937 and self.resets > 1 else 1.0


class LeaksAnEnding(Walk):
    """Only the reset straight after a finished episode sees it."""

    t = 0

    def reset(self, *, seed=None, options=None):
        self.finished = self.t == self.horizon
        return super().reset(seed=seed)

    def reward(self):
        return float(self.finished and self.episode == 1)


class PoisonedByIllegalMove(Turns):
    fine = 0.0

    def play(self, action):
        if action == self.turn % 4:
            self.fine = 1.0
            raise ValueError("illegal move")
        return super().play(action) - self.fine


class DiesOfIllegalMove(Turns):
    def play(self, action):
        if action == self.turn % 4:
            os.abort()
        return super().play(action)


class CountsInstances(Walk):
    made = 0

    def setup(self):
        type(self).made += 1
        self.number = self.made

    def reward(self):
        return float(self.number)


class SeedsPythonGlobally(Walk):
    def begin(self, seed):
        if seed is not None:
            random.seed(seed)

    def reward(self):
        return random.random()


class OnlyOne(Walk):
    taken = False

    def setup(self):
        if OnlyOne.taken:
            raise RuntimeError("the port is in use")
        OnlyOne.taken = True


class UnluckySeed(Walk):
    def begin(self, seed):
        if seed == 23:
            raise ValueError("no level for this seed")


class SomeSeedsUnseeded(Walk):
    def begin(self, seed):
        if seed is not None and seed % 10 == 7:
            self.pos += np.random.default_rng().random()


class ClearsInfoOnReset(Walk):
    def setup(self):
        self.last = {}

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.last.clear()
        return super().reset(seed=seed)

    def info(self):
        self.last = {"t": self.t}
        return self.last


class ReusesImage(Walk):
    def setup(self):
        self.observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.image = np.zeros((64, 64, 3), np.uint8)

    def observe(self):
        self.image[3, 4, 1] = self.t
        return self.image


class ConstantBuffer(Walk):
    """The same array each time, and never written to."""

    def setup(self):
        self.limits = np.ones(3)

    def info(self):
        return {"limits": self.limits}


class ViewsOfLargeFrames(Walk):
    """Whoever holds its small observations holds 2 MB with each."""

    def observe(self):
        frame = np.ones(250_000)
        frame[:4] = self.pos
        return frame[:4]


class ReusesAgentArrays(Flock):
    def step(self, actions):
        returned = super().step(actions)
        self.shown = getattr(self, "shown", np.zeros(2))
        self.shown[:] = self.pos["bird_0"]
        return {**returned[0], "bird_0": self.shown}, *returned[1:]


class SeedsFromTheDay(Walk):
    def reward(self):
        return float(int(time.time()) // 86400)


class LogsThenUsesTheClock(Walk):
    def advance(self, action):
        super().advance(action)
        self.logged = time.time()

    def info(self):
        return {"at": datetime.datetime.now()}  # the offending call


class LogsClockAndDraws(Walk):
    """Touches the clock, the process id and a thread, and none of them matters."""

    def setup(self):
        self.started = (time.time(), os.getpid())
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        self.noise = random.Random()  # the offending call

    def reward(self):
        return self.noise.random()


class Thing:
    def __init__(self, number):
        self.number = number


class SetOfObjects(Walk):
    def setup(self):
        self.things = {Thing(number) for number in range(40)}

    def info(self):
        return {"order": str([thing.number for thing in self.things])}


class PoolOrder(Walk):
    horizon = 10

    def setup(self):
        self.pool = ThreadPoolExecutor(3)

    def info(self):
        arrived = []
        if self.episode == 1:
            list(self.pool.map(lambda number: (time.sleep(1e-4), arrived.append(number)), range(6)))
        return {"arrived": str(arrived)}


class NativeEntropy(Walk):
    """Nothing that can be pinned explains it; least of all the thread."""

    def setup(self):
        threading.Thread(target=threading.Event().wait, daemon=True).start()

    def reward(self):
        with open("/dev/urandom", "rb", buffering=0) as source:
            return float(int.from_bytes(source.read(4), "big"))


class NativeCoin(Walk):
    """Two runs agree half of the time."""

    def begin(self, seed):
        if seed is not None:
            with open("/dev/urandom", "rb", buffering=0) as source:
                self.side = source.read(1)[0] & 1
        self.logged = time.time()

    def reward(self):
        return float(self.side)


class SeedsFromTheHour(Walk):
    def reward(self):
        return float(datetime.datetime.now().hour)


class KeepsACalendar(Walk):
    def info(self):
        return {"day": datetime.datetime.fromtimestamp(86400 * self.t), "zero": time.strftime("%Y", time.gmtime(0))}


class ClosesForAll(Walk):
    table: ClassVar[dict] = {}

    def setup(self):
        self.table["scale"] = 2.0

    def reward(self):
        return self.table.get("scale", 1.0)

    def close(self):
        self.table.clear()


class DiesInCompany(Walk):
    newest = None

    def setup(self):
        DiesInCompany.newest = self

    def begin(self, seed):
        if seed is not None and self.newest is not self:
            os.abort()


class FailsInSecondGame(Turns):
    def reset(self, seed=None, options=None):
        if seed is None:
            raise ValueError("no second game")
        super().reset(seed)


class TimesAndDraws(Walk):
    def info(self):
        return {"t": time.time()}

    def reward(self):
        return np.random.random()


class Odd(Walk):
    def setup(self):
        self.hoard = []

    def begin(self, seed):
        self.hoard.append(np.ones(5_000))

    def advance(self, action):
        super().advance(action.astype(int))

    def observe(self):
        return self.pos + np.array([0, 0, 500 * (self.t == 3), 0])

    def reward(self):
        return float("inf") if self.t == 5 else 0.0


class HoardsInFreedMemory(Walk):
    """Its set-up leaves 12 MB free amid the heap, which the first 300 resets fill."""

    def setup(self):
        self.hoard = [np.ones(5_000) for _ in range(330)][::-11]

    def begin(self, seed):
        self.hoard.append(np.ones(5_000))


class FillsACache(Walk):
    def setup(self):
        self.cache = []

    def begin(self, seed):
        if len(self.cache) < 100:
            self.cache.append(np.ones(5_000))


class Vault(Walk):
    """Only a run of 25 right actions reaches the unseeded reward."""

    def begin(self, seed):
        self.streak = 0

    def advance(self, action):
        super().advance(action)
        self.streak = self.streak + 1 if action == 2 else 0

    def observe(self):
        return np.array([*self.pos[:2], self.streak >= 25, 0.0])

    def reward(self):
        return random.random() if self.streak >= 25 else 0.0


def always_right(observation):
    observation[:] = 0  # which must not count as the environment's doing
    return 2


def drawing_policy(observation, action_space, rng):
    return int(rng.integers(action_space.n) + np.random.randint(1))


def needy_policy(observation, critic):
    return 0


class Inexact(Walk):
    def __init__(self, size=1e-9):
        self.size = size
        super().__init__()

    def observe(self):
        return self.pos + self.size * np.random.random(4)

    def info(self):
        return {"t": self.t, "stats": {"seconds": time.perf_counter(), "t": self.t}}


def vector(**arguments):
    return gym.vector.SyncVectorEnv([Walk, Walk], **arguments)


class KeepsAnEnding(gym.vector.SyncVectorEnv):
    """A seeded reset straight after an episode's end leaves a trace."""

    def __init__(self):
        super().__init__([Walk, Walk])
        self.ended = self.trace = False

    def reset(self, *, seed=None, options=None):
        self.trace, self.ended = self.ended, False
        return super().reset(seed=seed)

    def step(self, actions):
        observations, rewards, terminated, truncated, info = super().step(actions)
        self.ended = truncated.any()
        return observations, rewards + self.trace, terminated, truncated, info


class SkipsSeedZero(gym.vector.SyncVectorEnv):
    def __init__(self):
        super().__init__([Walk, Walk])

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed or None)


gym.register("Subtle/Declared-v0", entry_point=Case13, nondeterministic=True)
