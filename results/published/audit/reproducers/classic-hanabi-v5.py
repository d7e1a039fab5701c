"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# classic/hanabi_v5 is diverged: seed 0, step 11: in the reset after this step,
# observation["player_0"]["action_mask"][13] is 0 in one fresh process, 1 in another
# Cause: unseeded-generator shimmy/openspiel_compatibility.py:202
# Found by envaudit with pettingzoo 1.28.0, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import copy
import itertools
import json
import os
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [
    np.int64(18), np.int64(10), np.int64(8), np.int64(4), np.int64(5), np.int64(0), np.int64(5), np.int64(5),
    np.int64(7), None, None, np.int64(16), np.int64(11), np.int64(17), np.int64(8), np.int64(11), np.int64(19),
    np.int64(15), np.int64(11), np.int64(9), np.int64(9),
]


def make():
    import pettingzoo

    return pettingzoo.make('aec', 'classic/hanabi-v5')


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
        value = result["observation"]["player_0"]["action_mask"]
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
