"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# butterfly/knights_archers_zombies_v11 is leaky: seed 46, step 8: observation["archer_0"][17][0] is 0.0 on a new
# instance, 0.5903242552167924 on one that played 79 steps of 13 seeds
# Cause: state-leak raw_env.zombie_spawn_interval
# Found by envaudit with pettingzoo 1.28.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.7.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
EARLIER_1 = np.array([2, 2, 2, 3], 'i8')
EARLIER_2 = np.array([4, 5, 2, 3, 5, 5, 1, 3, 5], 'i8')
EARLIER_3 = np.array([0, 0, 3, 5, 0, 0, 4, 4, 4], 'i8')
EARLIER_4 = np.array([5, 4, 4, 4], 'i8')
EARLIER_5 = np.array([5, 3, 1, 4, 2, 2, 3, 1, 1], 'i8')
EARLIER_6 = np.array([4, 3, 1, 2], 'i8')
EARLIER_7 = np.array([3, 1, 5, 1, 0, 4, 1, 1, 5], 'i8')
EARLIER_8 = np.array([5, 5, 4, 0], 'i8')
EARLIER_9 = np.array([5, 0, 3, 1, 0, 0, 1, 5, 5], 'i8')
EARLIER_10 = np.array([2, 5, 1, 5], 'i8')
EARLIER_11 = np.array([5, 1, 0, 3, 3, 1, 1, 5, 1], 'i8')
EARLIER_12 = [np.int64(3)]
EARLIER_13 = np.array([3, 3, 1, 1], 'i8')
ACTIONS = np.array([3, 4, 5, 1, 5, 3, 5, 3], 'i8')


def make():
    import pettingzoo

    return pettingzoo.make('aec', 'butterfly/knights_archers_zombies-v11')


def play(env, seed, actions):
    def last():
        return {name: {env.agent_selection: value} for name, value in zip(FIELDS, env.last())} if env.agents else {}

    env.reset(seed=seed)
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
    for _ in play(env, 1, EARLIER_1):
        pass
    for _ in play(env, 4, EARLIER_2):
        pass
    for _ in play(env, 11, EARLIER_3):
        pass
    for _ in play(env, 15, EARLIER_4):
        pass
    for _ in play(env, 18, EARLIER_5):
        pass
    for _ in play(env, 22, EARLIER_6):
        pass
    for _ in play(env, 25, EARLIER_7):
        pass
    for _ in play(env, 29, EARLIER_8):
        pass
    for _ in play(env, 32, EARLIER_9):
        pass
    for _ in play(env, 36, EARLIER_10):
        pass
    for _ in play(env, 39, EARLIER_11):
        pass
    for _ in play(env, 40, EARLIER_12):
        pass
    for _ in play(env, 43, EARLIER_13):
        pass
    values = record(play(env, 46, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 46, ACTIONS)), scenario())
    print("Both instances agree.")
