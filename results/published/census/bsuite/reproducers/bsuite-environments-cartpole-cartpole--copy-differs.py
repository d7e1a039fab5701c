"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# bsuite.environments.cartpole:Cartpole has the note copy-differs: a deep copy taken after step 40 of seed 0 disturbs
# the original: at step 96, observation[0][0] is 0.015455426 and not -0.00254484
# Found by envaudit with bsuite 0.3.6, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    2, 1, 1, 0, 0, 0, 0, 0, 0, 2, 1, 2, 1, 1, 2, 2, 1, 1, 1, 2, 0, 2, 2, 0, 1, 2, 1, 0, 2, 2, 2, 0, 0, 2, 0, 1, 0,
    0, 1, 1, 1, 0, 0, 0, 0, 2, 1, 1, 0, 1, 2, 1, 1, 2, 2, 2, 1, 2, 2, 1, 2, 2, 2, 1, 2, 0, 1, 2, 2, 1, 1, 0, 1, 1,
    2, 2, 0, 2, 1, 1, 2, 1, 0, 0, 2, 1, 1, 1, 2, 1, 0, 2, 0, 0, 2, 1, 2, 0, 2, 2, 2, 0, 2, 2, 0, 1, 1, 0, 1, 1, 2,
    2, 1, 1, 1, 2, 0, 1, 0, 1, 2, 1, 1, 2, 1, 2, 0, 1, 2, 2, 1, 1, 1, 1, 0, 2, 0, 1, 0, 2,
], 'i8')


def merged(arguments: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    joined = dict(arguments)
    for name, value in more.items():
        are_dicts = isinstance(value, dict) and isinstance(joined.get(name), dict)
        joined[name] = merged(joined[name], value) if are_dicts else value
    return joined


def create(**more):
    import bsuite.environments.cartpole

    return bsuite.environments.cartpole.Cartpole(**merged(dict(), more))


class Driver:
    """Gives an environment Gymnasium's `reset` and `step`."""

    resets_itself = False

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """The observation and the info."""
        raise NotImplementedError

    def step(self, action: Any) -> Returned:
        """The observation, the reward, terminated, truncated and the info."""
        raise NotImplementedError

    def close(self) -> None:
        getattr(self.env, "close", lambda: None)()


class DmEnvDriver(Driver):
    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        return self.env.reset().observation, {}

    def step(self, action: Any) -> Returned:
        """A last step that is still discounted is a time limit."""
        step = self.env.step(action)
        is_last = bool(step.last())
        is_cut = is_last and step.discount is not None and bool(step.discount)
        return step.observation, step.reward, is_last and not is_cut, is_cut, {"discount": step.discount}


class Seeded:
    """The environment, with its own way to take a seed before each seeded reset."""

    def __init__(self, **more):
        self.more, self.current = more, DmEnvDriver(create(**more))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.current, name)

    def reset(self, seed=None, **options):
        if seed is not None:
            SEED = seed
            with contextlib.suppress(Exception):
                self.current.close()
            self.current = DmEnvDriver(create(**merged(self.more, dict(seed=SEED))))
        return self.current.reset(seed=seed, **options)


make = Seeded


def play(env, seed, actions):
    yield dict(zip(("observation", "info"), env.reset(seed=seed)))
    over = False
    for action in actions:
        if over:
            yield dict(zip(("observation", "info"), env.reset()))
        result = dict(zip(FIELDS, env.step(copy.deepcopy(action))))
        over = not env.resets_itself and (result["terminated"] or result["truncated"])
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
