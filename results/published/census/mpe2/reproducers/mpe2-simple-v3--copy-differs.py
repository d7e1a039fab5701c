"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# mpe2.simple_v3 has the note copy-differs: a deep copy or a pickle taken after step 13 of seed 0 does not go on as
# the original: AttributeError: 'raw_env' object has no attribute 'agent_selection' at
# pettingzoo/utils/wrappers/base.py:26 in __getattr__
# Found by envaudit with mpe2 1.2.0, gymnasium 1.4.0, pettingzoo 1.28.0, numpy 2.4.6, python 3.11.2.

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [
    np.int64(4), np.int64(3), np.int64(2), np.int64(1), np.int64(1), np.int64(0), np.int64(0), np.int64(0),
    np.int64(0), np.int64(4), np.int64(3), np.int64(4), np.int64(2), np.int64(3), np.int64(4), np.int64(3),
    np.int64(3), np.int64(2), np.int64(2), np.int64(4), np.int64(1), np.int64(4), np.int64(3), np.int64(0),
    np.int64(1), None, np.int64(4), np.int64(2), np.int64(0), np.int64(3), np.int64(3), np.int64(4), np.int64(0),
    np.int64(0), np.int64(4), np.int64(0), np.int64(2), np.int64(0), np.int64(1), np.int64(2), np.int64(2),
    np.int64(2), np.int64(0), np.int64(0), np.int64(0), np.int64(0), np.int64(3), np.int64(2), np.int64(3),
    np.int64(1), np.int64(3), None, np.int64(3), np.int64(1), np.int64(2), np.int64(4), np.int64(4), np.int64(4),
    np.int64(1), np.int64(3), np.int64(4), np.int64(3), np.int64(4), np.int64(3), np.int64(3), np.int64(1),
    np.int64(4), np.int64(0), np.int64(2), np.int64(3), np.int64(4), np.int64(2), np.int64(1), np.int64(1),
    np.int64(2), np.int64(2), np.int64(3), None, np.int64(4), np.int64(0), np.int64(4), np.int64(2), np.int64(1),
    np.int64(3), np.int64(2), np.int64(1), np.int64(1), np.int64(3), np.int64(2), np.int64(2), np.int64(1),
    np.int64(3), np.int64(1), np.int64(1), np.int64(4), np.int64(1), np.int64(1), np.int64(3), np.int64(3),
    np.int64(0), np.int64(0), np.int64(1), np.int64(4), None, np.int64(2), np.int64(3), np.int64(1), np.int64(1),
    np.int64(3), np.int64(4), np.int64(0), np.int64(0), np.int64(3),
]


def make():
    import mpe2.simple_v3

    return mpe2.simple_v3.env()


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
    list(play(env, SEED, ACTIONS[:13]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[13:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
