"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# LunarLander-v3 has the note copy-differs: a deep copy or a pickle taken after step 33 of seed 0 does not go on as
# the original: AssertionError at gymnasium/envs/box2d/lunar_lander.py:472 in step
# Found by envaudit with gymnasium 1.4.0, mujoco 4.2.0, numpy 2.4.6, python 3.11.2.

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    3, 2, 2, 1, 1, 0, 0, 0, 0, 3, 2, 3, 2, 2, 3, 2, 2, 2, 2, 3, 1, 3, 2, 0, 1, 3, 2, 0, 3, 2, 3, 0, 0, 3, 0, 2, 0,
    1, 1, 1, 1, 0, 0, 0, 0, 2, 2, 2, 1, 2, 3, 1, 1, 3, 3, 3, 1, 2, 3, 2, 3, 2, 2, 1, 3, 0, 2, 2, 3, 2, 1, 1, 1, 1,
    2, 3, 0, 3, 2, 1, 2, 2, 1, 1, 2, 2, 2, 1, 3, 1, 1, 3, 1, 0, 2, 2, 0, 0, 1, 3, 1, 3, 1, 0, 3, 3, 0, 0, 2, 1, 2,
    0, 3, 1, 3, 3, 2, 0, 3, 0, 2, 1, 3, 0, 3, 0, 2, 2, 3, 1, 3, 2, 3,
], 'i8')


def make():
    import gymnasium

    return gymnasium.make('LunarLander-v3', disable_env_checker=True)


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
    list(play(env, SEED, ACTIONS[:33]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[33:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
