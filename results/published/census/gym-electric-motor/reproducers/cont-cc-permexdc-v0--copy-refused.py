"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# Cont-CC-PermExDc-v0 has the note copy-refused: a pickle cannot be made: AttributeError: Can't pickle local object
# 'MotorDashboard.set_env.<locals>.myenv'
# Found by envaudit with gym-electric-motor 3.0.3, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

import contextlib
import copy
import itertools
import pickle
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [0.2739233746429086], [-0.4604265724722594], [-0.9180529521276106], [-0.9669447289429418],
    [0.6265404784005448], [0.8255111545554434], [0.21327155153435973], [0.4589931219679968], [0.08724998293084574],
    [0.8701448475755365], [0.6317071082430643], [-0.9945229996597038], [0.7148085531751387], [-0.9328288493890713],
    [0.45931089285988813], [-0.648688758794882], [0.7263578446997732], [0.08292244049818343],
    [-0.40057621892523043], [-0.1546255576046831], [-0.9433606577090741], [-0.7514334470008721],
    [0.34124882938726064], [0.2943790231485002], [0.2307702229625077], [-0.23264489147623313],
], 'f8')


def make():
    import gym_electric_motor
    import gymnasium

    return gymnasium.make('Cont-CC-PermExDc-v0', disable_env_checker=True)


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
        return pickle.loads(pickle.dumps(env))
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
    list(play(env, SEED, ACTIONS[:25]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[25:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
