"""Environments that misbehave in ways the zoo does not cover, with healthy twins."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from faultzoo import Turns, Walk, box


class Healthy(Walk):
    pass


class Exits(Walk):
    def advance(self, action):
        super().advance(action)
        if self.t == 7:
            os._exit(0)


class CallsSysExit(Walk):
    def advance(self, action):
        sys.exit("giving up")


class EatsMemory(Walk):
    def advance(self, action):
        self.hoard = [np.ones(4_000_000) for _ in range(30)]
        threading.Event().wait(20)


class ChildEatsMemory(Walk):
    def advance(self, action):
        subprocess.run([sys.executable, "-c", "import time; hoard = b'x' * 900_000_000; time.sleep(20)"])


class Floods(Walk):
    def advance(self, action):
        super().advance(action)
        os.write(1, b"j\0\0\0\2{}" * 1000)
        os.write(2, b"x" * 20_000)


class ReadsInput(Walk):
    def setup(self):
        sys.stdin.read()


class LeavesDaemon(Walk):
    def setup(self):
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                time.sleep(120)
            os._exit(0)


class KillsParent(Walk):
    def advance(self, action):
        os.kill(os.getppid(), signal.SIGKILL)
        threading.Event().wait(20)


class Hangs(Walk):
    def advance(self, action):
        threading.Event().wait(300)


class WaitsForGate(Walk):
    """Hangs until the file `gate` is in the working directory."""

    def setup(self):
        while not os.path.exists("gate"):
            time.sleep(0.05)


class DivergesThenDies(Walk):
    def reward(self):
        if self.t == 9:
            os.abort()
        return random.random() if self.t == 3 else 0.0


class DivergesThenFailsToClose(Walk):
    def reward(self):
        return random.random()

    def close(self):
        raise RuntimeError("no way out")


class RaisesOnOneSide(Walk):
    def reward(self):
        if self.t == 4 and int(os.environ["PYTHONHASHSEED"]) % 2 == 0:
            raise KeyError("only here")
        return 0.0


class RaisesWithPath(Walk):
    def advance(self, action):
        open(os.path.join(os.getcwd(), "absent.xml")).close()


class TwoWords(Walk):
    """The order of a set of two strings, which a single pair of hash seeds often misses."""

    def __init__(self, words):
        super().__init__()
        self.words = words

    def info(self):
        return {"first": next(iter(set(self.words)))}


class NoisyPixel(Walk):
    def setup(self):
        self.observation_space = gym.spaces.Box(0, 2**31, (64, 64, 3), np.int64)

    def observe(self):
        image = np.zeros((64, 64, 3), np.int64)
        image[5, 6, 2] = random.getrandbits(30) if self.t == 12 else 0
        return image


class SelfInInfo(Walk):
    def info(self):
        info = {"env": self, "lock": threading.Lock(), "method": self.info}
        info["info"] = info
        return info


class MaskInInfo(Walk):
    def info(self):
        return {"action_mask": np.arange(3) == self.t % 3}

    def advance(self, action):
        assert action == (self.t - 1) % 3, "illegal move"
        super().advance(action)


class StrictTurns(Turns):
    def play(self, action):
        assert action != self.turn % 4, "illegal move"
        return super().play(action)


class CompoundActions(Walk):
    def setup(self):
        spaces = gym.spaces
        parts = [("z", box(2)), ("a", spaces.MultiDiscrete([2, 3])), ("text", spaces.Text(4))]
        parts += [("graph", spaces.Graph(box(1), spaces.Discrete(2))), ("many", spaces.Sequence(spaces.Discrete(3)))]
        self.action_space = spaces.Dict(parts)

    def advance(self, action):
        assert list(action) == list(self.action_space.spaces) and self.action_space.contains(action)
        self.pos = self.pos / 2 + action["z"].sum() / 100


class GlobalSpace(gym.spaces.Space):
    def sample(self, mask=None):
        return int(np.random.randint(3))


class SamplingDisturbs(Walk):
    """Replays exactly, though drawing an action moves the generator that its observations come from."""

    def setup(self):
        self.action_space = GlobalSpace()

    def begin(self, seed):
        if seed is not None:
            np.random.seed(seed)

    def observe(self):
        return self.pos + np.random.random()


class Confined(Walk):
    """Can be made only inside the walls of a container."""

    def setup(self):
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        assert os.getuid() != 0 and int(status["CapBnd"], 16) == 0 and int(status["NoNewPrivs"]) == 1
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        assert "init" in Path("/proc/1/comm").read_text()
        assert all(os.statvfs(folder).f_flag & os.ST_RDONLY for folder in ("/", ".", os.path.dirname(__file__)))
        assert not os.path.exists(Path(__file__).parent.parent / "harness.py") and "HOSTS_SECRET" not in os.environ
        tempfile.TemporaryFile().close()


class NeedsSize(Walk):
    def __init__(self, size):
        super().__init__()
        self.size = size


class NeedsPackage(Walk):
    def setup(self):
        import no_such_package  # noqa: F401


class BrokenImport(Walk):
    def setup(self):
        from os import no_such_name  # noqa: F401


class BadCallInside(Walk):
    def setup(self):
        NeedsSize()


class OldApi(Walk):
    def step(self, action):
        return self.pos, 0.0, False, {}


def not_an_environment():
    return 3
