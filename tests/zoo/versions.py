"""Environments that differ between two stacks. Each stack has its own module `release`, with NEW true or false."""

import math
import os
import time
import zlib

import gymnasium as gym
import numpy as np
from depthzoo import Drift, Ladder
from pettingzoo import ParallelEnv
from release import NEW


class Steady(gym.Env):
    """A damped point. Subclasses plant one difference each."""

    dtype, length = np.float64, 50

    def __init__(self):
        self.observation_space = gym.spaces.Box(-10, 10, (3,), self.dtype)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(0.1, 0.9, 3), 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.move(float(action[0]))
        return self.observe(), self.reward(), False, self.steps >= self.length, self.info()

    def move(self, push):
        self.state = 0.9 * self.state + 0.1 * push

    def observe(self):
        return self.state.astype(self.dtype)

    def reward(self):
        return float(self.state[0])

    def info(self):
        return {}


class Reward(Steady):
    def reward(self):
        return super().reward() + 0.07 * (NEW and self.steps >= 17)


class Slight(Steady):
    def move(self, push):
        super().move(push * (1 + 1e-3 * NEW))


class Tiny(Reward):
    """All its numbers are far below the precision of a float32."""

    def observe(self):
        return self.state * 1e-9

    def reward(self):
        return super().reward() * 1e-9


class Chaos(Steady):
    """One unit in the last place doubles at each step, until the two sides have nothing in common."""

    length = 100

    def move(self, push):
        self.state = 3.99 * self.state * (1 - self.state)
        self.state = np.nextafter(self.state, 0) if NEW and self.steps == 1 else self.state


class BehindRounding(Chaos):
    def reward(self):
        return super().reward() + 0.5 * (NEW and self.steps == 20)


class StateBehindRounding(Chaos):
    def move(self, push):
        super().move(push)
        self.state[1] *= 0.99 if NEW and self.steps == 12 else 1


class BehindChaos(Chaos):
    length = 400

    def reward(self):
        return 1.0 + (NEW and self.steps == 200)


class BreaksBehindChaos(Chaos):
    def reward(self):
        return math.sqrt(-1 if NEW and self.steps == 90 else 1)


class BreaksOnFurtherSeeds(Chaos):
    def reset(self, *, seed=None, options=None):
        assert not (NEW and seed == 105)
        return super().reset(seed=seed)


class Unfollowed(Steady):
    """Chaos whose state only the actions can disturb, so that the test of leaning has to decide."""

    length = 100

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        self.seed, self.state = seed, self.state.tobytes()
        return observation, info

    def move(self, push):
        state = self.observe()
        state = 3.99 * (state - state * state) if NEW else 3.99 * state * (1 - state)
        self.state = (state * (1 - 0.01 * abs(push))).tobytes()

    def observe(self):
        return np.frombuffer(self.state).copy()

    def reward(self):
        return float(self.observe()[0])


class BreaksOnOneProfile(Unfollowed):
    def move(self, push):
        assert not (NEW and self.seed == 130 and self.steps == 80)
        super().move(push)


class SmallReward(Steady):
    """The reward's share of the change is within the precision; the observation's is not."""

    def move(self, push):
        super().move(push + 1e-3 * NEW)

    def reward(self):
        return 0.01 * super().reward()


class Renamed(Steady):
    def __init__(self):
        super().__init__()
        setattr(self, "max_steps" if NEW else "horizon", 50)


class Rounded32(Steady):
    """The rounding of a float32 shows only in a float64 reward."""

    dtype = np.float32

    def reward(self):
        return float(np.float32(self.state[0])) if NEW else float(self.state[0])


class Frozen(Steady):
    def observe(self):
        return self.state * [1, 1, not NEW] + 0.0


class Untouched(Steady):
    def move(self, push):
        self.state[:2] = 0.9 * self.state[:2] + 0.1 * push


class Retyped(Steady):
    def info(self):
        return {"is_far": np.False_ if NEW else False, "count": np.int64(3) if NEW else 3}


class Timed(Steady):
    def info(self):
        return {"time": time.perf_counter()}


class Picture(Steady):
    def observe(self):
        picture = np.full((64, 64, 3), self.steps, np.uint8)
        picture[5, 6, 1] += NEW and self.steps == 9
        return picture


class WideRounding(Steady):
    def observe(self):
        wide = np.resize(self.state, 2000)
        return np.nextafter(wide, 9) if NEW else wide


class HugeRounding(Reward):
    length = 20

    def observe(self):
        huge = np.resize(self.state, 20_000)
        return np.nextafter(huge, 9) if NEW else huge


class FailsWhenTimed(Steady):
    def reset(self, *, seed=None, options=None):
        assert not (NEW and seed == 5)
        return super().reset(seed=seed)


class Bounds(Steady):
    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Box(-1 - NEW, 1, (1,), np.float32)


class Unbounded(Steady):
    def __init__(self):
        super().__init__()
        most = np.inf if NEW else np.finfo(np.float32).max
        self.observation_space = gym.spaces.Box(-most, most, (3,), np.float32)


def limited():
    return gym.wrappers.TimeLimit(Steady(), 2000 if NEW else 5000)


class Breaks(Steady):
    fails = NEW

    def reward(self):
        return super().reward() + math.sqrt(-1 if self.fails and self.steps == 30 else 0)


class Mended(Breaks):
    fails = not NEW


class AlwaysFails(Breaks):
    fails = True


class Unmakeable(Steady):
    def __init__(self):
        assert not NEW, "the engine moved"
        super().__init__()


class Unsteady(Steady):
    def reward(self):
        return float(os.urandom(1)[0])


class BecameUnsteady(Steady):
    def reward(self):
        return float(np.random.default_rng().random()) if NEW else 0.0


class HashOrder(Steady):
    def info(self):
        return {"first": next(iter({"left", "right"}))}


class Leaky(Steady):
    """It is compared on new instances, where the leak does not show."""

    resets = 0

    def reset(self, *, seed=None, options=None):
        self.resets += seed is not None
        return super().reset(seed=seed)

    def reward(self):
        return float(self.resets)


class Slower(Steady):
    def move(self, push):
        time.sleep(0.003 if NEW else 0)
        super().move(push)


class Hoards(Steady):
    def reset(self, *, seed=None, options=None):
        self.kept = [*getattr(self, "kept", []), np.ones(40_000 * NEW)]
        return super().reset(seed=seed)


class HoardsInFreedMemory(Steady):
    """Its first reset leaves 80 MB free amid the heap, which the new version then fills."""

    def reset(self, *, seed=None, options=None):
        if not hasattr(self, "kept"):
            self.kept = [np.ones(10_000) for _ in range(1_100)][::-11]
        if NEW:
            self.kept.append(np.ones(1_000))
        return super().reset(seed=seed)


class Pair(ParallelEnv):
    possible_agents = ("red", "blue")

    def observation_space(self, agent):
        return gym.spaces.Discrete(100)

    def action_space(self, agent):
        return gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        rewards = {"red": float(actions["red"]), "blue": 1.0 + (NEW and self.steps == 4)}
        no, over = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, self.steps == 10)
        return dict.fromkeys(self.agents, self.steps), rewards, no, over, {agent: {} for agent in self.agents}


class Cart(Steady):
    """It starts at rest, and NEW adds air drag. The first gaps are within the last digits of a float32."""

    dtype, length, drag = np.float32, 500, 1.0

    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[0] = 0
        return self.observe(), {}

    def step(self, action):
        return super().step([action])

    def move(self, push):
        speed, place, rest = self.state
        speed += 0.01 * (push * self.np_random.uniform(0.5, 1) - NEW * self.drag * speed * abs(speed))
        self.state = np.array([speed, place + 0.01 * speed, rest])


class FaintDrag(Cart):
    drag = 0.003


class Field(Cart):
    length = 100

    def observe(self):
        return np.full((200, 200), self.state[0], np.float32)

    def reward(self):
        return 0.0


class HiddenCart(Cart):
    """Its state is out of every control's reach."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.packed = self.state.tobytes()
        del self.state
        return self.observe(), {}

    def move(self, push):
        self.state = np.frombuffer(self.packed)
        super().move(push)
        self.packed = self.state.tobytes()
        del self.state

    def observe(self):
        return np.float32(self.state if hasattr(self, "state") else np.frombuffer(self.packed))

    def reward(self):
        return float(self.observe()[0])


class ReorderedCart(Cart):
    """Its sums are of float32, and gather their errors."""

    def move(self, push):
        speed, place, rest = self.state.astype(np.float32)
        tick, force = np.float32(0.01), np.float32(push * self.np_random.uniform(0.5, 1))
        place = (place + tick * speed) + tick * tick * force if NEW else place + tick * (speed + tick * force)
        self.state = np.array([speed + force / np.float32(100) if NEW else speed + tick * force, place, rest])


class Reordered(Steady):
    """Chaos, in which every step rounds in another way."""

    length = 400

    def move(self, push):
        state = self.state
        self.state = 3.99 * (state - state * state) if NEW else 3.99 * state * (1 - state)


class Reordered32(Reordered):
    dtype = np.float32

    def move(self, push):
        self.state = self.state.astype(np.float32)
        super().move(push)


class ReorderedField(Reordered):
    length = 100

    def observe(self):
        return np.repeat(self.state, 500)


class DragInChaos(Reordered32):
    def move(self, push):
        super().move(push)
        self.state *= 1 - 1e-4 * NEW * min(1, self.steps / 100)


class LateReward(Reordered):
    def reward(self):
        return super().reward() * (1.3 if NEW and self.steps > 250 else 1)


class LateDynamics(Reordered):
    def move(self, push):
        super().move(push)
        self.state *= 0.95 if NEW and self.steps > 250 else 1


class LateMirror(Reordered):
    """Nothing leans, as the reward is as often above 0 as below."""

    def reward(self):
        return math.sin(999 * self.state[0]) * (-1 if NEW and self.steps > 250 else 1)


class SmallElement(Steady):
    """One element is a ten-millionth of the others, and grows by a twentieth."""

    def observe(self):
        return np.float32(self.state * [1, 1, 1e-7 * (1 + 0.05 * NEW)])


class SmallResidue(Steady):
    """One element is what is left when two large numbers cancel, so rounding changes all its digits."""

    def observe(self):
        first, second, _ = np.float32(self.state)
        return np.float32(
            [first, second, (first + second) - first - second if NEW else (first + second) - second - first]
        )


class LongEpisode(Steady):
    length = 2500

    def reward(self):
        return float(self.steps == self.length) * (-1 if NEW else 1)


class NeverPaid(Steady):
    def reward(self):
        return 0.0


class BehindAClock(Timed, Reward):
    pass


class BeganToTime(Steady):
    def info(self):
        return {"time": time.perf_counter() * NEW}


class BehindNoise(Reward):
    def observe(self):
        return self.state + np.array([0, 0, np.random.default_rng().random()])


class Tensor:
    __module__ = "library.new" if NEW else "library.old"

    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return self.numbers


class MovedClass(Steady):
    def observe(self):
        return Tensor(super().observe())


class MovedAndChanged(MovedClass, Slight):
    pass


gym.register("Bumped-v3" if NEW else "Bumped-v2", Reward)
gym.register("Kept-v0", Steady)
gym.register("Fresh-v0" if NEW else "Gone-v0", Steady)
if NEW:
    gym.register("Kept-v1", Reward)


def push_right(observation):
    return np.ones(1, np.float32)


class FarOut(Steady):
    """Random actions never get to where it changed."""

    def reward(self):
        return float(NEW and self.state[0] > 0.98)


class Summit(Ladder):
    """Only the reward at the top has changed."""

    def prize(self):
        return 2.0 if NEW else 1.0


class Geared(Drift):
    """Only what a reset option does has changed."""

    def begin(self, options):
        self.gain = options.get("gain", 0.1) / (2 if NEW and options else 1)


class OtherRules(Steady):
    """From the tenth step on, NEW has another legal move. It is slower too."""

    def __init__(self):
        super().__init__()
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        if action != self.legal:
            raise ValueError("an illegal move")
        time.sleep(1e-3 if NEW else 1e-5)
        return super().step([0.0])

    def choose(self):
        return int(NEW)

    def info(self):
        self.legal = self.choose() if self.steps >= 10 else 0
        return {"action_mask": np.eye(3, dtype=np.int8)[self.legal]}


class ReshufflesLater(OtherRules):
    def choose(self):
        return os.urandom(1)[0] % 3


class Tie(Steady):
    """The last digits differ, and at one step they decide the direction of a kick."""

    def move(self, push):
        kick = 0.5 if self.steps == 20 and zlib.crc32(self.state.tobytes()) % 2 else 0.0
        self.state = (0.9 * self.state + 0.1 * push + kick) * (1 + 4e-16 * NEW)


class TieAndWind(Tie):
    """Later, something does change."""

    def move(self, push):
        super().move(push + (NEW and self.steps == 40))
