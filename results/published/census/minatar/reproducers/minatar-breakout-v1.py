"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# MinAtar/Breakout-v1 is leaky: seed 5, step 1: observation[9][4][0] is True on a new instance, False on one that
# played 1 step of seed 4
# Cause: state-leak BaseEnv.game
# Found by envaudit with minatar 1.0.15, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import importlib
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
EARLIER_1 = [np.int64(2)]
ACTIONS = [np.int64(2)]


def make():
    import minatar.gym
    import gymnasium
    importlib.import_module('minatar.gym').register_envs()

    return gymnasium.make('MinAtar/Breakout-v1', disable_env_checker=True)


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
        value = result["observation"]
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
    for _ in play(env, 4, EARLIER_1):
        pass
    values = record(play(env, 5, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 5, ACTIONS)), scenario())
    print("Both instances agree.")
