"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# BabyAI-Synth-v0 is leaky: seed 4, step 0: observation["mission"] is 'put the red key next to the purple door' on a
# new instance, 'put the red key next to a grey key' on one that was reset with seed 3
# Cause: state-leak Synth.locked_room
# Found by envaudit with minigrid 2.3.1, gymnasium 0.29.1, numpy 1.25.2, python 3.11.7.

import copy
import itertools
import os
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = []


def make():
    import gymnasium

    return gymnasium.make("BabyAI-Synth-v0", disable_env_checker=True)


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
        value = result["observation"]["mission"]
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
    for _ in play(env, 3, []):
        pass
    values = record(play(env, 4, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 4, ACTIONS)), scenario())
    print("Both instances agree.")
