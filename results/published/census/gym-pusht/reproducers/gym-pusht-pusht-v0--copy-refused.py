"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# gym_pusht/PushT-v0 has the note copy-refused: a deep copy or a pickle cannot be made: TypeError: cannot pickle
# '_cffi_backend.__CDataOwnGC' object
# Found by envaudit with gym-pusht 0.1.8, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [326.1244, 138.1308], [20.978445, 8.46215], [416.39435, 467.33084], [310.5975, 373.50223],
    [278.336, 478.75708], [417.717, 1.4021121], [438.991, 17.195814], [373.5836, 89.93568], [441.9476, 277.22815],
    [153.45248, 216.41586], [14.499672, 63.633038], [343.3597, 331.36102], [315.07718, 196.4429],
    [510.57147, 502.18768], [350.9975, 333.03516], [352.48474, 199.12776], [69.16941, 369.40204],
    [268.9814, 158.84384], [248.74771, 455.4178], [478.2303, 183.19115], [292.62326, 164.79713],
    [304.28162, 173.01054], [200.50893, 455.82047], [116.30469, 319.0718], [43.015858, 426.3138],
    [402.99432, 122.55715], [448.75992, 29.986834], [172.09193, 76.943085], [230.57376, 407.71802],
    [118.08881, 26.634907], [207.13054, 101.63868], [46.46556, 297.1302], [152.93242, 344.06137],
    [102.15191, 482.3619], [186.9364, 54.013584], [322.10336, 474.70312], [225.4731, 488.75034],
    [255.94666, 217.71706], [317.5493, 509.4894], [485.85916, 235.5431], [387.95718, 254.68042],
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
