"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# butterfly/knights_archers_zombies_v11 is leaky: seed 1, step 76: observation["archer_0"][17][0] is 0.0 on a new
# instance, 0.6118832420881475 on one that played 4 steps of seed 0
# Cause: state-leak raw_env.zombie_spawn_interval
# Found by envaudit with pettingzoo 1.28.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
EARLIER_1 = np.array([5, 5, 5, 2], 'i8')
ACTIONS = np.array([
    2, 2, 2, 3, 3, 3, 5, 0, 4, 2, 5, 2, 5, 4, 1, 3, 0, 2, 2, 4, 0, 3, 1, 2, 4, 4, 4, 0, 5, 5, 3, 4, 1, 2, 5, 3, 1,
    0, 4, 3, 5, 4, 5, 0, 2, 3, 5, 2, 1, 5, 5, 5, 4, 2, 0, 5, 1, 2, 0, 1, 2, 0, 2, 3, 3, 2, 2, 0, 3, 3, 5, 4, 0, 4,
    4, 1,
], 'i8')


def make():
    import pettingzoo

    return pettingzoo.make('aec', 'butterfly/knights_archers_zombies-v11')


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
        value = result["observation"]["archer_0"]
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
    for _ in play(env, 0, EARLIER_1):
        pass
    values = record(play(env, 1, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 1, ACTIONS)), scenario())
    print("Both instances agree.")
