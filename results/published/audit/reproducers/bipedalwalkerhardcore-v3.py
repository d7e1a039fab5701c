"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# BipedalWalkerHardcore-v3 is leaky: seed 8, step 1: observation[0] is 0.03296617 on a new instance, 0.033161376 on
# one that was reset with 8 seeds
# Cause: state-leak BipedalWalker.world BipedalWalker.terrain
# Found by envaudit with gymnasium 1.4.0, mujoco 4.2.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [np.array([-0.34605545, 0.9745537, -0.36257833, 0.5770979], 'f4')]


def make():
    import gymnasium

    return gymnasium.make('BipedalWalkerHardcore-v3', disable_env_checker=True)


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
    for _ in play(env, 0, []):
        pass
    for _ in play(env, 1, []):
        pass
    for _ in play(env, 2, []):
        pass
    for _ in play(env, 3, []):
        pass
    for _ in play(env, 4, []):
        pass
    for _ in play(env, 5, []):
        pass
    for _ in play(env, 6, []):
        pass
    for _ in play(env, 7, []):
        pass
    values = record(play(env, 8, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 8, ACTIONS)), scenario())
    print("Both instances agree.")
