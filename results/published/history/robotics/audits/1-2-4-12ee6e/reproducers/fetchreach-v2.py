"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# FetchReach-v2 is leaky: seed 1, step 1: observation["observation"][5] is 0.0005083446308192491 on a new instance,
# 0.000508344630819249 on one that was reset with seed 0
# Cause: state-leak MujocoFetchReachEnv.data
# Found by envaudit with gymnasium-robotics 1.2.4, gymnasium 0.29.1, pettingzoo 1.24.2, mujoco 2.3.7, numpy 1.26.2,
# python 3.11.7.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [np.array([0.02364325, 0.90092736, -0.71168077, 0.8972989], "f4")]


def make():
    import gymnasium

    return gymnasium.make("FetchReach-v2", disable_env_checker=True)


def play(env, seed, actions):
    observation, info = env.reset(seed=seed)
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


def scenario():
    env = make()
    for _ in play(env, 0, []):
        pass
    values = record(play(env, 1, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 1, ACTIONS)), scenario())
    print("Both instances agree.")
