"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# mobile-small-central-v0 is leaky: seed 1, step 0: observation[4] is 0.24989356 on a new instance, 0.26494226 on one
# that was reset with seed 0
# Cause: state-leak MComSmall.movement
# Found by envaudit with mobile-env 2.1.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import os
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = []


def make():
    import mobile_env
    import gymnasium

    return gymnasium.make('mobile-small-central-v0', disable_env_checker=True)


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
        value = result["observation"][4]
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
