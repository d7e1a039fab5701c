"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# Humanoid-v5 is aliased: seed 0, step 0: info["tendon_length"][0] is -0.0064343540420158975 when it is returned,
# -0.0853677227413115 after step 1
# Cause: buffer-reuse
# Found by envaudit with gymnasium 1.1.1, mujoco 3.3.0, numpy 2.2.3, python 3.11.7.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [
    np.array(
        [
            0.10956935,
            -0.18417063,
            -0.36722118,
            -0.3867779,
            0.2506162,
            0.33020446,
            0.08530862,
            0.18359725,
            0.034899995,
            0.34805796,
            0.25268283,
            -0.3978092,
            0.28592342,
            -0.37313154,
            0.18372436,
            -0.2594755,
            0.29054314,
        ],
        "f4",
    ),
]


def make():
    import gymnasium

    return gymnasium.make("Humanoid-v5", disable_env_checker=True)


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
        value = result["info"]["tendon_length"]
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
