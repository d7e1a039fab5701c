"""More faults of the kinds in depthzoo.py, each beside a healthy twin."""

import ctypes
import glob
import multiprocessing
import os
import random
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from depthzoo import Drift, Ladder
from gymnasium import spaces

HERE = Path(__file__).parent
LEVELS = glob.glob(str(HERE / "*.py"))
WORKERS = max(1, multiprocessing.cpu_count() // 2)


class Vault(gym.Env):
    """Its progress lies in a closure, where only the lines that run show it."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        stage = steps = 0

        def turn(action):
            nonlocal stage, steps
            steps += 1
            if stage == 0 and action == 5:
                stage = 1
            elif stage == 1 and action == 2:
                stage = 2
            elif stage == 2 and action == 7:
                stage = 3
            elif stage == 3 and action == 1:
                stage = 4
            elif stage == 4 and action == 6:
                stage = 5
            elif stage == 5 and action == 3:
                return self.open(), True, False
            else:
                stage = 0
            return 0.0, False, steps >= 40

        self.turn = turn
        return 0, {}

    def open(self):
        return 1.0

    def step(self, action):
        return 0, *self.turn(action), {}


class VaultUnseeded(Vault):
    def open(self):
        return float(np.random.default_rng().random())


class LadderRaises(Ladder):
    def prize(self):
        return {}["prize"]


class LadderDies(Ladder):
    def prize(self):
        return len(ctypes.string_at(0))


class LadderWithCosts(Ladder):
    """Its reward varies from the start."""

    def step(self, action):
        rung, reward, *rest = super().step(action)
        return rung, reward - 0.01 * int(action), *rest

    def prize(self):
        return random.random()


class LadderSharesItsLog(Ladder):
    def reset(self, **arguments):
        self.wins = getattr(self, "wins", [])
        self.wins.clear()
        return super().reset(**arguments)

    def step(self, action):
        *rest, done, cut, _ = super().step(action)
        self.wins += [self.t] * done
        return *rest, done, cut, {"wins": self.wins} if done else {}


class Fireworks(Ladder):
    """Only the picture of the top draws."""

    metadata: ClassVar = {"render_modes": ["ansi"]}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def reset(self, **arguments):
        rung, _ = super().reset(**arguments)
        return rung, {"luck": self.np_random.random()}

    def render(self):
        return "*" * self.np_random.integers(9) if self.rung == self.top else "#" * self.rung


class Blank(Drift):
    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class BrokenRenderer(Drift):
    def render(self):
        return self.missing_surface


class NeedsDisplay(Drift):
    def render(self):
        raise RuntimeError("GLFW: the DISPLAY environment variable is missing")


class ClipsLater(Drift):
    def begin(self, options):
        self.last = np.zeros(2, np.float32)

    def push(self, action):
        self.last[:], self.last = 0, action
        return self.gain * action


class KeepsInADict(Drift):
    def setup(self):
        self.action_space = spaces.Dict({"push": self.action_space})

    def begin(self, options):
        self.queue = [{"push": np.zeros(2, np.float32)}]

    def push(self, action):
        self.queue.append(action)
        return self.gain * self.queue.pop(0)["push"]


class PopsOption(Drift):
    def begin(self, options):
        self.gain = options.pop("gain", 0.1)


class OptionRaises(Drift):
    def begin(self, options):
        self.gain = options["gain"][0] if options else 0.1


class OptionUnseeded(Drift):
    def begin(self, options):
        self.gain = random.uniform(0, options["gain"]) if options else 0.1


class WantsAnArray(Drift):
    def begin(self, options):
        if "start" in options:
            self.pos = options["start"].astype(float)


def start_of(env):
    return {"start": env.unwrapped.pos / 2}


class CopiesShareNoise(Drift):
    def __deepcopy__(self, memo):
        twin = CopiesShareNoise()
        vars(twin).update(vars(self))
        return twin


def altered_after_make():
    env = gym.make("Depth/PlainOption-v0")
    env.unwrapped.horizon = 7
    return env


class LevelsAtImport(Drift):
    def begin(self, options):
        self.pos += len(LEVELS[0]) + sum(LEVELS[0].encode()) / 1000


class LevelsByWalk(Drift):
    def begin(self, options):
        names = [path.name for path in HERE.iterdir() if path.suffix == ".py"]
        self.pos += sum(names[self.np_random.integers(len(names))].encode()) / 1000


class ChunksAtImport(Drift):
    def begin(self, options):
        self.pos += self.np_random.random(WORKERS)[-1]


class SizesAPool(Drift):
    def begin(self, options):
        self.pool_size = len(os.sched_getaffinity(0))


class CacheDraws(Drift):
    """Making the table draws from the generator, and loading it does not."""

    def begin(self, options):
        if not os.path.exists(name := f"{type(self).__name__}.npy"):
            with open(f"{name}.{os.getpid()}", "wb") as file:
                np.save(file, self.table())
            os.replace(file.name, name)
        self.pos += np.load(name)[0]

    def table(self):
        self.np_random.random()
        return np.ones(3)


class CacheAlone(CacheDraws):
    def table(self):
        return np.ones(3)


class KeepsALog(Drift):
    def begin(self, options):
        with open("episodes.log", "a") as log:
            print(self.pos, file=log)


class HarderByEpisode(Drift):
    horizon = 500

    def setup(self):
        self.stats = {"episodes": 0}

    def begin(self, options):
        self.stats["episodes"] += 1
        self.gain = 0.1 if self.stats["episodes"] < 700 else 0.2


class SwitchesOnce(Drift):
    total = 0

    def push(self, action):
        self.total += 1
        if self.total == 40_000:
            self.gain = 0.2
        return self.gain * action


class CountsTogether(Drift):
    total = 0

    def push(self, action):
        CountsTogether.total += 1
        return (self.gain if self.total < 12_345 else 0.2) * action


class DropsTheSeed(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset()


def seed_dropped():
    return gym.wrappers.TimeLimit(DropsTheSeed(Drift()), 20)


def normalised():
    return gym.wrappers.NormalizeObservation(Drift())


def statistics_inside():
    return gym.wrappers.ClipReward(gym.wrappers.RecordEpisodeStatistics(Drift()), -0.1, 0.1)


class Miscounts(gym.Wrapper):
    def reset(self, **arguments):
        self.total = 0.0
        return self.env.reset(**arguments)

    def step(self, action):
        observation, reward, done, cut, _ = self.env.step(action)
        info = {"episode": {"r": self.total, "l": 25}} if cut else {}
        self.total += reward
        return observation, reward, done, cut, info


def miscounted():
    return Miscounts(Drift())


class Slope(gym.Env):
    observation_space, action_space = spaces.Box(-99, 99, (1,), np.float64), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.uniform(-1, 1, 1)
        return self.x.copy(), {}

    def step(self, action):
        self.t, self.x = self.t + 1, self.x + 0.1 * (action - 1)
        return self.x.copy(), 0.0, self.t >= 9, False, {}


class Slopes(gym.vector.VectorEnv):
    """Its rewards are all 0, so they cannot tell when it resets."""

    metadata: ClassVar = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
    pace, resets_at_once = 0.1, False

    def __init__(self, num_envs=2):
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = Slope.observation_space, Slope.action_space
        self.observation_space = gym.vector.utils.batch_space(Slope.observation_space, num_envs)
        self.action_space = gym.vector.utils.batch_space(Slope.action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.x = 0, self.np_random.uniform(-1, 1, (self.num_envs, 1))
        return self.x.copy(), {}

    def step(self, actions):
        if self.t >= 9:
            self.reset()
        else:
            self.t, self.x = self.t + 1, self.x + self.pace * (actions[:, None] - 1)
        done = np.full(self.num_envs, self.t >= 9)
        if self.resets_at_once and done.any():
            self.reset()
        return self.x.copy(), np.zeros(self.num_envs), done, np.zeros(self.num_envs, bool), {}


class SlopesResetEarly(Slopes):
    resets_at_once = True


class SlopesLoseTheEnd(SlopesResetEarly):
    metadata: ClassVar = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}


class SteeperSlopes(Slopes):
    pace = 0.101


gym.register("Slope-v0", entry_point=Slope, vector_entry_point=Slopes)
gym.register("SteeperSlope-v0", entry_point=Slope, vector_entry_point=SteeperSlopes)


class SharesItsStart(Slope):
    start = 0.0

    def reset(self, **arguments):
        observation, info = super().reset(**arguments)
        SharesItsStart.start = float(observation[0])
        return observation, info

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, SharesItsStart.start, *rest


def members_apart():
    return gym.vector.SyncVectorEnv([Slope] * 2, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)


def members_entangled():
    return gym.vector.SyncVectorEnv([SharesItsStart] * 2)
