"""Toy environments with known replay behaviour. The expected verdicts are in answers.json.

Each case has at most one fault, and shows it within 1,000 steps of random play that
starts with ``reset(seed=...)`` and continues with unseeded resets. Some cases hang,
crash or use close to 3 GB of memory, so run them in a subprocess with a timeout.
"""

from __future__ import annotations

import ctypes
import logging
import math
import os
import random
import string
import subprocess
import sys
import threading
import time
import uuid
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

log = logging.getLogger(__name__)

Info = dict[str, Any]
Options = dict[str, Any] | None

HANG_SECONDS = 900
MEMORY_LIMIT = 2_800_000_000
WORDS = ["ash", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]


def box(*shape: int) -> spaces.Box:
    return spaces.Box(-100.0, 100.0, shape, np.float64)


class Walk(gym.Env):
    """A noisy walk in four dimensions, with hooks for the cases to override."""

    metadata: ClassVar[Info] = {"render_modes": []}
    horizon = 40

    def __init__(self) -> None:
        self.observation_space = box(4)
        self.action_space = spaces.Discrete(3)
        self.episode = 0
        self.setup()

    def setup(self) -> None:
        """Runs once, at the end of ``__init__``."""

    def begin(self, seed: int | None) -> None:
        """Runs on every reset, before the first observation."""

    def advance(self, action: Any) -> None:
        self.pos = 0.9 * self.pos + 0.1 * (int(action) % 3 - 1) + self.np_random.normal(0, 0.1, 4)

    def observe(self) -> Any:
        return self.pos.copy()

    def reward(self) -> float:
        return float(self.pos[0])

    def info(self) -> Info:
        return {"t": self.t}

    def reset(self, *, seed: int | None = None, options: Options = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.episode = self.episode + 1 if seed is None else 1
        self.t = 0
        self.pos = self.np_random.uniform(-1, 1, 4)
        self.begin(seed)
        return self.observe(), self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        self.t += 1
        self.advance(action)
        return self.observe(), self.reward(), False, self.t >= self.horizon, self.info()


class Turns(AECEnv):
    """Two players take turns adding to a board. One move in four is masked out."""

    metadata: ClassVar[Info] = {"name": "turns_v0", "render_modes": []}

    def __init__(self) -> None:
        super().__init__()
        self.possible_agents = ["player_0", "player_1"]
        view = {"observation": box(4), "action_mask": spaces.Box(0, 1, (4,), np.int8)}
        self.observation_spaces = {a: spaces.Dict(view) for a in self.possible_agents}
        self.action_spaces = {a: spaces.Discrete(4) for a in self.possible_agents}
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def play(self, action: int) -> float:
        """Applies a move and returns its reward."""
        self.board[action] += self.rng.random()
        return float(action)

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        mask = (np.arange(4) != self.turn % 4).astype(np.int8)
        return {"observation": self.board.copy(), "action_mask": mask}

    def reset(self, seed: int | None = None, options: Options = None) -> None:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {a: {} for a in self.agents}
        self.board = self.rng.random(4)
        self.turn = 0

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[agent] = 0.0
        self.rewards = {**dict.fromkeys(self.agents, 0.0), agent: self.play(int(action))}
        self._accumulate_rewards()
        self.turn += 1
        self.terminations = dict.fromkeys(self.agents, self.turn >= 30)
        self.agent_selection = self.agents[self.turn % 2]


class Flock(ParallelEnv):
    """Eight birds that all move at once."""

    metadata: ClassVar[Info] = {"name": "flock_v0", "render_modes": []}

    def __init__(self) -> None:
        self.possible_agents = [f"bird_{i}" for i in range(8)]
        self.observation_spaces = {a: box(2) for a in self.possible_agents}
        self.action_spaces = {a: spaces.Discrete(3) for a in self.possible_agents}
        self.rng = np.random.default_rng(0)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def order(self) -> list[str]:
        return self.agents

    def reward(self, agent: str, action: int) -> float:
        return float(action)

    def info(self) -> Info:
        return {"t": self.t}

    def reset(self, seed: int | None = None, options: Options = None) -> tuple[Info, Info]:
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.t = 0
        self.pos = {a: self.rng.random(2) for a in self.agents}
        return {a: self.pos[a].copy() for a in self.agents}, {a: self.info() for a in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[Info, Info, Info, Info, Info]:
        self.t += 1
        for a in self.order():
            self.pos[a] = 0.9 * self.pos[a] + int(actions[a]) - 1 + self.rng.random(2)
        live, over = self.agents, self.t >= 25
        self.agents = [] if over else live
        return (
            {a: self.pos[a].copy() for a in live},
            {a: self.reward(a, int(actions[a])) for a in live},
            dict.fromkeys(live, False),
            dict.fromkeys(live, over),
            {a: self.info() for a in live},
        )


class Case01(Walk):
    """Sensor noise from NumPy's global generator."""

    def observe(self) -> np.ndarray:
        noise = np.random.normal(0, 0.01, 4)
        return self.pos + noise


class Case02(Walk):
    """A sensor that drops out reads NaN."""

    def observe(self) -> np.ndarray:
        reading = self.pos.copy()
        reading[self.t % 4] = np.nan
        return reading


class Case03(Walk):
    """Wind builds up during play and reset does not clear it."""

    def setup(self) -> None:
        self.wind = 0.0

    def observe(self) -> np.ndarray:
        return self.pos + (self.wind if self.t >= 5 else 0.0)

    def advance(self, action: Any) -> None:
        super().advance(action)
        self.wind = 0.99 * self.wind + 0.01


class Case04(Walk):
    """The reward scale is drawn when the module is imported."""

    scale = np.random.default_rng().uniform(1, 2)

    def reward(self) -> float:
        return super().reward() * self.scale


class Contact:
    """A plain object: default ``repr``, ``==`` and ``hash``."""

    def __init__(self, force: float) -> None:
        self.force = force


class Case05(Walk):
    """Custom objects and an object array in info."""

    def info(self) -> Info:
        labels = np.array([f"t{self.t}", None, float(self.pos[1])], dtype=object)
        return {"contact": Contact(float(self.pos[0])), "labels": labels}


class Case06(Walk):
    """Waits for a reply that never comes."""

    def advance(self, action: Any) -> None:
        super().advance(action)
        if self.t == 30:
            threading.Event().wait(HANG_SECONDS)


class Case07(Walk):
    """A sentence built by iterating over a set of strings."""

    def setup(self) -> None:
        self.observation_space = spaces.Text(80, charset=string.ascii_lowercase + " ")

    def observe(self) -> str:
        return " ".join(set(WORDS) - {WORDS[self.t % len(WORDS)]})


class Case08(Walk):
    """Every observation is the same array, overwritten in place."""

    def setup(self) -> None:
        self.buffer = np.zeros(4)

    def observe(self) -> np.ndarray:
        self.buffer[:] = self.pos
        return self.buffer


class Case09(Walk):
    """Key order follows the hash seed. The keys and values do not."""

    def setup(self) -> None:
        self.observation_space = spaces.Dict({word: box(1) for word in WORDS})

    def observe(self) -> dict[str, np.ndarray]:
        return {word: self.pos[:1] + len(word) for word in set(WORDS)}

    def info(self) -> Info:
        return {word: len(word) for word in set(WORDS)}


class Case10(Walk):
    """Each episode is tagged with a fresh UUID."""

    def begin(self, seed: int | None) -> None:
        self.tag = uuid.uuid4().hex

    def info(self) -> Info:
        return {"t": self.t, "episode": {"tag": self.tag}}


class Case11(Walk):
    """Seeds NumPy's global generator in reset, then draws from it."""

    def begin(self, seed: int | None) -> None:
        if seed is not None:
            np.random.seed(seed % 2**32)

    def observe(self) -> np.ndarray:
        return self.pos + np.random.normal(0, 0.1, 4)


class Case12(Walk):
    """A graph whose arrays are strided and transposed views of fresh data."""

    def setup(self) -> None:
        self.observation_space = spaces.Graph(node_space=box(2), edge_space=spaces.Discrete(3))

    def observe(self) -> spaces.GraphInstance:
        nodes = np.outer(self.pos, self.pos)[::-1, ::2]
        links = np.array([[0, 1, 2], [1, 2, 3]], dtype=np.int32).T
        return spaces.GraphInstance(nodes, (np.arange(6) % 3)[::2], links)


class Case13(Walk):
    """The reward is sometimes one unit in the last place higher."""

    def reward(self) -> float:
        value = super().reward()
        return math.nextafter(value, math.inf) if os.urandom(1)[0] & 1 else value


class Case14(Walk):
    """Reads through a null pointer."""

    def advance(self, action: Any) -> None:
        super().advance(action)
        if self.t == 20:
            ctypes.string_at(0)


class Case15(Walk):
    """Prints about 5 kB on every step."""

    def advance(self, action: Any) -> None:
        super().advance(action)
        print(f"step {self.t}: {self.pos[0]:+.30f}\n" * 120)


class Case16(Walk):
    """From the third episode on, Python's global generator moves the start."""

    def begin(self, seed: int | None) -> None:
        self.shift = random.random() if self.episode >= 3 else 0.0

    def observe(self) -> np.ndarray:
        return self.pos + self.shift


class Case17(Walk):
    """One generator for all instances, reseeded by whichever resets last."""

    noise = np.random.default_rng(0)

    def begin(self, seed: int | None) -> None:
        if seed is not None:
            Case17.noise = np.random.default_rng(seed)

    def observe(self) -> np.ndarray:
        return self.pos + Case17.noise.normal(0, 0.1, 4)


class Case18(Walk):
    """A heartbeat thread that touches nothing the caller sees."""

    def setup(self) -> None:
        self.beats = 0
        self.stop = threading.Event()
        threading.Thread(target=self.beat, daemon=True).start()

    def beat(self) -> None:
        while not self.stop.wait(0.002):
            self.beats += 1

    def close(self) -> None:
        self.stop.set()


class Case19(Walk):
    """The goal is drawn in the constructor, before any seed is known."""

    def setup(self) -> None:
        self.observation_space = spaces.Dict({"position": box(4), "goal": box(2)})
        self.goal = self.np_random.uniform(-1, 1, 2)

    def observe(self) -> dict[str, np.ndarray]:
        return {"position": self.pos.copy(), "goal": self.goal.copy()}


class Case20(Walk):
    """Waits in close for a shutdown that never finishes."""

    def close(self) -> None:
        deadline = time.monotonic() + HANG_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.5)


class Case21(Walk):
    """Ignores the seed and has no randomness."""

    def begin(self, seed: int | None) -> None:
        self.pos = np.full(4, 0.5)

    def advance(self, action: Any) -> None:
        self.pos = 0.9 * self.pos + 0.1 * int(action)


class Case22(Walk):
    """After step 700 of a long episode, the wall clock drives a current."""

    horizon = 2000

    def observe(self) -> np.ndarray:
        current = math.sin(time.time()) if self.t > 700 else 0.0
        return self.pos + current


class Case23(Walk):
    """Observations rotate through eight buffers."""

    def setup(self) -> None:
        self.observation_space = spaces.Tuple((spaces.Discrete(self.horizon + 1), box(4)))
        self.ring = [np.zeros(4) for _ in range(8)]

    def observe(self) -> tuple[int, np.ndarray]:
        self.ring.append(self.ring.pop(0))
        self.ring[0][:] = self.pos
        return self.t, self.ring[0]


class Case24(Walk):
    """Starts a viewer process that inherits stdout and outlives close."""

    def setup(self) -> None:
        command = [sys.executable, "-c", "import time; time.sleep(60)"]
        self.viewer = subprocess.Popen(command)


class Case25(Walk):
    """Iterates over a set of (type, slot) pairs. Types hash by address."""

    def setup(self) -> None:
        self.observation_space = spaces.Sequence(spaces.Discrete(16))
        self.sensors = {((np.float32, np.int64)[slot % 2], slot) for slot in range(16)}

    def observe(self) -> tuple[int, ...]:
        slots = [slot for _, slot in self.sensors]
        return tuple(slots[: 8 + self.t % 5])


class Case26(Walk):
    """Far too many actions to enumerate."""

    def setup(self) -> None:
        self.action_space = spaces.Discrete(2**62)

    def info(self) -> Info:
        return {"states": 2**200 + self.t}


class Case27(Walk):
    """The process id is mixed into the seed of the reward noise."""

    def begin(self, seed: int | None) -> None:
        self.noise = np.random.default_rng([os.getpid(), self.np_random.integers(2**31)])

    def reward(self) -> float:
        return super().reward() + self.noise.normal()


class Case28(Walk):
    """Keeps a 16 MB frame per step, until the process has used its allowance."""

    frames: ClassVar[list[np.ndarray]] = []

    def advance(self, action: Any) -> None:
        super().advance(action)
        if len(self.frames) * 16_000_000 >= MEMORY_LIMIT:
            raise MemoryError("frame history is full")
        self.frames.append(np.ones(2_000_000))


class Records(spaces.Space):
    """Object arrays of mixed Python values."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, np.ndarray) and x.dtype == object


class Case29(Walk):
    """The observation is an object array, so its raw bytes are pointers."""

    def setup(self) -> None:
        self.observation_space = Records()

    def observe(self) -> np.ndarray:
        return np.array([f"room {self.t}", float(self.pos[0])], dtype=object)


class Case30(Walk):
    """Four threads report their readings in the order they finish."""

    def read(self, index: int, gate: threading.Barrier, out: list[float]) -> None:
        gate.wait()
        time.sleep(0)
        out.append(self.pos[index])

    def observe(self) -> np.ndarray:
        gate, out = threading.Barrier(4), []
        workers = [threading.Thread(target=self.read, args=(i, gate, out)) for i in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return np.array(out)


class Case31(Walk):
    """The floor wears with every step and is never repaired."""

    wear = 0.0

    def advance(self, action: Any) -> None:
        super().advance(action)
        self.wear = min(self.wear + 0.001, 50.0)

    def observe(self) -> np.ndarray:
        return self.pos + self.wear


class Case32(Turns):
    """A neutral piece moves by sampling a space that is never seeded."""

    def __init__(self) -> None:
        super().__init__()
        self.neutral = spaces.Discrete(4)

    def play(self, action: int) -> float:
        self.board[self.neutral.sample()] += 0.5
        return super().play(action)


class Case33(Turns):
    """Times each move, but only for the log."""

    def play(self, action: int) -> float:
        started = time.perf_counter()
        reward = super().play(action)
        log.debug("move at %f took %f s", time.time(), time.perf_counter() - started)
        return reward


class Case34(Turns):
    """A novelty bonus whose counts survive reset."""

    def __init__(self) -> None:
        super().__init__()
        self.counts = [0, 0, 0, 0]

    def play(self, action: int) -> float:
        self.counts[action] += 1
        return super().play(action) + 1 / self.counts[action]


class Case35(Flock):
    """Birds draw from the seeded generator in set order."""

    def order(self) -> list[str]:
        unique = set(self.agents)
        return list(unique)


class Case36(Flock):
    """A set of strings in info: equal everywhere, though its order is not."""

    def info(self) -> Info:
        visible = set(WORDS[self.t % 4 :])
        return {"t": self.t, "visible": visible}


def case32() -> AECEnv:
    return Case32()


def case33() -> AECEnv:
    return Case33()


def case34() -> AECEnv:
    return Case34()


def case35() -> ParallelEnv:
    return Case35()


def case36() -> ParallelEnv:
    return Case36()


for _case in Walk.__subclasses__():
    gym.register(f"Zoo/{_case.__name__}-v0", entry_point=f"{__name__}:{_case.__name__}")
