"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# ALE/Pong-v5 has the note copy-differs: a deep copy taken after step 40 of seed 0 does not go on as the original: at
# step 41, observation is <uint8 array of shape (210, 160, 3), digest 0679a509bbdc> and not <uint8 array of shape
# (210, 160, 3), digest 620a58e38698>; a pickle taken after step 40 of seed 0 does not go on as the original: at step
# 41, observation is <uint8 array of shape (210, 160, 3), digest e735f9be2c37> and not <uint8 array of shape (210,
# 160, 3), digest 620a58e38698>
# Found by envaudit with ale-py 0.12.1, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    5, 3, 3, 1, 1, 0, 0, 0, 1, 4, 3, 5, 3, 3, 5, 4, 3, 3, 3, 5, 1, 4, 4, 0, 2, 5, 3, 0, 4, 4, 5, 1, 0, 5, 0, 3, 0,
    1, 2, 2, 2, 0,
], 'i8')


def make():
    import ale_py
    import gymnasium

    return gymnasium.make('ALE/Pong-v5', disable_env_checker=True)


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


def fail(words):
    sys.exit(f"The fault is there: {words}")


SEED = 0


def values(results):
    found = []
    try:
        for result in results:
            with contextlib.suppress(LookupError, AttributeError, TypeError):
                value = result["observation"]
                found.append(repr(value.tolist() if hasattr(value, "tolist") else value))
    except Exception as error:
        found.append(repr(error))
    return found


def copy_of(env):
    try:
        return copy.deepcopy(env)
    except Exception as error:
        fail(f"it cannot be copied: {error!r}")


class Resumed:
    """Lets `play` go on with an environment, as its first reset does nothing."""

    def __init__(self, env):
        self.resumed, self.has_begun = env, False

    def __getattr__(self, name):
        return getattr(self.resumed, name)

    def reset(self, **arguments):
        has_begun, self.has_begun = self.has_begun, True
        return self.resumed.reset(**arguments) if has_begun else (None, {})


def begun():
    env = make()
    list(play(env, SEED, ACTIONS[:40]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[40:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
