"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# FetchPickAndPlace-v4 is leaky: seed 0, step 2: observation["observation"][0] is 1.369183001575131 without rendering,
# 1.3693955166922402 when render() is called between the steps
# Cause: render-effect
# Found by envaudit with gymnasium-robotics 1.4.2, gymnasium 1.4.0, pettingzoo 1.28.0, mujoco 3.11.0, numpy 2.4.6,
# python 3.11.2.

from __future__ import annotations

import copy
import importlib
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [
    np.array([0.27392337, -0.46042657, -0.918053, -0.96694475], 'f4'),
    np.array([0.6265405, 0.82551116, 0.21327156, 0.4589931], 'f4'),
]


def make(**more):
    import gymnasium_robotics
    import gymnasium

    return gymnasium.make('FetchPickAndPlace-v4', disable_env_checker=True, **more)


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


def read(result):
    try:
        value = result["observation"]["observation"]
    except (LookupError, AttributeError, TypeError):
        return "absent"
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def compare(first, second):
    for call, (ours, theirs) in enumerate(itertools.zip_longest(first, second)):
        if ours != theirs:
            ours, theirs = str(ours), str(theirs)
            start = max(0, len(os.path.commonprefix([ours, theirs])) - 60)
            sys.exit(f"The fault is there, at call {call}:\n  {ours[start:][:120]}\n  {theirs[start:][:120]}")


def record(results):
    values = []
    try:
        for result in results:
            values.append(read(result))
    except Exception as error:
        values.append(f"an error ({type(error).__name__})")
    return values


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
        if call in (0, 1, 2, 3, 50, 75, 101, 150, 225, 300):
            frames.append(env.render())


if __name__ == "__main__":
    with_rendering = record(rendered([]))
    compare(record(play_again(make())), with_rendering)
    print("Both plays agree.")
