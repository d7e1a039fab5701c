"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# NetHackScore-v0 is aliased: seed 0, step 0: observation["blstats"][20] is 1 when it is returned, 2 after step 1
# Cause: buffer-reuse
# Found by envaudit with nle 1.3.0, gymnasium 1.2.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [np.int64(19)]


def make():
    import nle
    import gymnasium

    return gymnasium.make('NetHackScore-v0', disable_env_checker=True)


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
        value = result["observation"]["blstats"]
    except (LookupError, AttributeError, TypeError):
        return "absent"
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def compare(first, second):
    for call, (ours, theirs) in enumerate(itertools.zip_longest(first, second)):
        if ours != theirs:
            ours, theirs = str(ours), str(theirs)
            start = max(0, len(os.path.commonprefix([ours, theirs])) - 60)
            sys.exit(f"The fault is there, at call {call}:\n  {ours[start:][:120]}\n  {theirs[start:][:120]}")


def scenario():
    env = make()
    values = [(result, read(result)) for result in play(env, 0, ACTIONS)]
    return values


if __name__ == "__main__":
    held = scenario()
    compare([then for _, then in held], [read(result) for result, _ in held])
    print("Nothing changed after it was returned.")
