"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# minecart-v0 has the note frames-differ: seed 0, as rgb_array: the frame of step 0 differs between two processes
# Found by envaudit with mo-gymnasium 1.3.3, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import copy
import hashlib
import importlib
import itertools
import os
import pathlib
import pickle
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [np.int64(5)]


def make(**more):
    import mo_gymnasium
    import gymnasium

    return gymnasium.make('minecart-v0', disable_env_checker=True, **more)


def play(env, seed, actions, **options):
    observation, info = env.reset(seed=seed, **options)
    yield {"observation": observation, "info": info}
    over = False
    for action in actions:
        if over:
            observation, info = env.reset()
            yield {"observation": observation, "info": info}
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = result["terminated"] or result["truncated"]
        yield result


def fail(words):
    sys.exit(f"The fault is there: {words}")


def play_again(env):
    return play(env, 0, ACTIONS)


def render_without_display() -> None:
    """MuJoCo needs a window by default, and may read another choice as early as when it is imported."""
    import ctypes.util
    import importlib.util

    if sys.platform == "linux" and not os.environ.get("DISPLAY") and importlib.util.find_spec("mujoco"):
        for library, name in (("OSMesa", "osmesa"), ("EGL", "egl")):
            if "MUJOCO_GL" not in os.environ and ctypes.util.find_library(library):
                os.environ["MUJOCO_GL"] = name


def rendered(frames):
    render_without_display()
    env = make(render_mode='rgb_array')
    for call, result in enumerate(play_again(env)):
        yield result
        if call in (0, 1, 2, 3, 75, 84, 150, 225, 300):
            frames.append(env.render())


def digests():
    frames, found = [], []
    for _ in itertools.chain(rendered(frames), [None]):
        found += [hashlib.sha256(pickle.dumps(frame)).hexdigest() for frame in frames[len(found) :]]
    return frames, found


if __name__ == "__main__" and sys.argv[1:2] == ["--child"]:
    pathlib.Path(sys.argv.pop()).write_text(" ".join(digests()[1]))
elif __name__ == "__main__":
    found = set()
    for number in range(1, 9):
        with tempfile.NamedTemporaryFile() as file:
            variables = {**os.environ, "PYTHONHASHSEED": str(number)}
            subprocess.run([sys.executable, __file__, "--child", file.name], env=variables, check=True)
            found.add(pathlib.Path(file.name).read_text())
        if len(found) > 1:
            fail("two processes render other frames")
