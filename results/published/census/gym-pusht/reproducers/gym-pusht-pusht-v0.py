"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# gym_pusht/PushT-v0 is diverged: seed 0, step 11: reward is 0.43279919784770954 in one fresh process,
# 0.43279919784770965 in another
# Cause: address-order
# Found by envaudit with gym-pusht 0.1.8, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [326.1244, 138.1308], [20.978445, 8.46215], [416.39435, 467.33084], [310.5975, 373.50223],
    [278.336, 478.75708], [417.717, 1.4021121], [438.991, 17.195814], [373.5836, 89.93568], [441.9476, 277.22815],
    [153.45248, 216.41586], [14.499672, 63.633038], [343.3597, 331.36102], [315.07718, 196.4429],
    [510.57147, 502.18768], [350.9975, 333.03516], [352.48474, 199.12776], [69.16941, 369.40204],
    [268.9814, 158.84384], [248.74771, 455.4178], [478.2303, 183.19115], [292.62326, 164.79713],
], 'f4')


def make():
    import gym_pusht
    import gymnasium

    return gymnasium.make('gym_pusht/PushT-v0', disable_env_checker=True)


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
        value = result["reward"]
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
    values = record(play(env, 0, ACTIONS))
    env.close()
    return values


def in_new_process(number):
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "PYTHONHASHSEED": str(number), "RECORD_IN": os.path.join(folder, "record.json")}
        subprocess.run([sys.executable, __file__], env=variables, check=True)
        with open(variables["RECORD_IN"]) as file:
            return json.load(file)


if __name__ == "__main__" and "RECORD_IN" in os.environ:
    # Whatever a program did before decides where new objects lie in memory.
    clutter = [bytes(size % 200) for size in random.SystemRandom().sample(range(20000), 20000)][::2]
    with open(os.environ["RECORD_IN"], "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    first = in_new_process(1)
    for number in [5, 2, 3, 4, 6, 7, 8, 9, 10]:
        compare(first, in_new_process(number))
    print("All processes agree.")
