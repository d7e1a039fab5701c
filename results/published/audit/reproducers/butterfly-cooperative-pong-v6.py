"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# butterfly/cooperative_pong_v6 is leaky: seed 0, step 0: observation["paddle_0"][110][465][0] is 0 without a render
# mode, 255 with render_mode='rgb_array'
# Cause: render-effect
# Found by envaudit with pettingzoo 1.28.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import copy
import importlib
import itertools
import os
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = []


def make(**more):
    import pettingzoo

    return pettingzoo.make('aec', 'butterfly/cooperative_pong-v6', **more)


def play(env, seed, actions, **options):
    def last():
        return {name: {env.agent_selection: value} for name, value in zip(FIELDS, env.last())} if env.agents else {}

    env.reset(seed=seed, **options)
    yield last()
    for action in actions:
        if not env.agents:
            env.reset()
            yield last()
        env.step(copy.deepcopy(action))
        yield last()


def read(result):
    try:
        value = result["observation"]["paddle_0"]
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
        if call < 0:
            frames.append(env.render())


if __name__ == "__main__":
    with_rendering = record(rendered([]))
    compare(record(play_again(make())), with_rendering)
    print("Both plays agree.")
