"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# HandReach-v1 is leaky: seed 6, step 1: observation["observation"][14] is 0.19353911548005617 on a new instance,
# 0.1935391154800562 on one that played 4 steps of seed 5
# Cause: state-leak MujocoHandReachEnv.data
# Found by envaudit with gymnasium-robotics 1.2.4, gymnasium 0.29.1, pettingzoo 1.24.2, mujoco 2.3.7, numpy 1.26.2,
# python 3.11.7.

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
EARLIER_1 = np.array(
    [
        [
            0.61000586,
            0.61588156,
            0.030651122,
            -0.42839724,
            -0.8921386,
            -0.23326224,
            -0.18305358,
            -0.90944964,
            -0.9024846,
            0.9983522,
            0.30473822,
            -0.5309796,
            -0.1301049,
            0.94837236,
            0.7953552,
            0.6884621,
            -0.21519066,
            -0.013953962,
            0.3533787,
            -0.8783946,
        ],
        [
            0.111192234,
            -0.4570968,
            0.7593023,
            -0.8715711,
            0.35836306,
            0.740177,
            -0.54536295,
            0.7908965,
            0.74439096,
            -0.96296555,
            0.41499114,
            -0.9976006,
            0.006727931,
            -0.12666589,
            -0.59349436,
            -0.3501147,
            0.6124307,
            -0.36709583,
            -0.70192283,
            0.39702398,
        ],
        [
            -0.1029118,
            0.597879,
            -0.5289671,
            -0.3604307,
            0.59975904,
            0.014136278,
            0.012770003,
            -0.52761173,
            -0.9709274,
            0.8664478,
            -0.8283484,
            0.6898536,
            -0.26423854,
            0.90204597,
            -0.20114948,
            0.8728841,
            0.11231955,
            -0.5197293,
            0.48284334,
            0.34877944,
        ],
        [
            0.36841044,
            -0.07235128,
            -0.55622286,
            0.2818803,
            -0.785821,
            0.38444453,
            0.2707736,
            -0.24697495,
            0.5970467,
            -0.611949,
            -0.21908218,
            0.59586775,
            -0.23904926,
            0.42651573,
            0.22503561,
            0.88200194,
            0.98335344,
            0.4473525,
            0.61768764,
            -0.69426996,
        ],
    ],
    "f4",
)
ACTIONS = [
    np.array(
        [
            0.0763287,
            -0.31345826,
            -0.26186553,
            -0.25100645,
            0.97489,
            0.26551256,
            0.34864786,
            -0.34007308,
            0.35983533,
            -0.75405526,
            -0.89654154,
            0.7003827,
            -0.9822084,
            0.95753515,
            0.65400606,
            0.57042193,
            -0.90383303,
            -0.58512145,
            0.6997313,
            -0.13501038,
        ],
        "f4",
    ),
]


def make():
    import gymnasium

    return gymnasium.make("HandReach-v1", disable_env_checker=True)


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
        value = result["observation"]["observation"]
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
    for _ in play(env, 5, EARLIER_1):
        pass
    values = record(play(env, 6, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 6, ACTIONS)), scenario())
    print("Both instances agree.")
