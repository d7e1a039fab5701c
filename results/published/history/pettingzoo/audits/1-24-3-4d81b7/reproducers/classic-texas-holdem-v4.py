"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# classic/texas_holdem_v4 is leaky: seed 0, step 2: observation is returned on a new instance, an error (KeyError:
# 'player_0' at pettingzoo/utils/env.py:189 in last) on one that played 1 step of seed 2, one of them illegal
# Cause: state-leak TerminateIllegalWrapper.agent_selection
# Found by envaudit with pettingzoo 1.24.3, gymnasium 0.29.1, numpy 1.26.3, python 3.11.7.

import contextlib
import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
EARLIER_1 = [np.int64(3)]
ACTIONS = [np.int64(2), None]


def make():
    import pettingzoo.classic.texas_holdem_v4

    return pettingzoo.classic.texas_holdem_v4.env()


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
        value = result["observation"]
    except (LookupError, AttributeError, TypeError):
        return "absent"
    return "present"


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
    with contextlib.suppress(Exception):  # one of these moves is illegal
        list(play(env, 2, EARLIER_1))
    values = record(play(env, 0, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 0, ACTIONS)), scenario())
    print("Both instances agree.")
