"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# tetris_gymnasium/Tetris is diverged: seed 0, step 0: observation["board"][0][8] is 3 in one fresh process, 0 in
# another
# Cause: unseeded-generator tetris_gymnasium/components/tetromino_randomizer.py:46
# Found by envaudit with tetris-gymnasium 0.3.1, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import json
import os
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([6, 5, 4, 2, 2, 0, 0, 0, 1, 6], 'i8')


def make():
    import tetris_gymnasium.envs
    import gymnasium

    return gymnasium.make('tetris_gymnasium/Tetris', disable_env_checker=True)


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
        value = result["observation"]["board"]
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
    with open(os.environ["RECORD_IN"], "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    first = in_new_process(1)
    for number in [2, 3, 4, 5, 6, 7, 8, 9, 10]:
        compare(first, in_new_process(number))
    print("All processes agree.")
