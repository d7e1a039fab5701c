"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# Foraging-5x5-2p-1f-coop-v3 is leaky: seed 5, step 0: observation[0][1] is 3.0 on a new instance, 1.0 on one that was
# reset with seed 4
# Cause: state-leak ForagingEnv.players
# Found by envaudit with lbforaging 2.0.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import os
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = []


def make():
    import lbforaging
    import gymnasium

    return gymnasium.make('Foraging-5x5-2p-1f-coop-v3', disable_env_checker=True)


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
        value = result["observation"][0]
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
    for _ in play(env, 4, []):
        pass
    values = record(play(env, 5, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 5, ACTIONS)), scenario())
    print("Both instances agree.")
