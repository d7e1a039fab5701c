"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# envpool/CartPole-v1 has the note copy-refused: a deep copy or a pickle cannot be made: TypeError: cannot pickle
# 'CartPoleGymnasiumEnvPool' object
# Found by envaudit with envpool 1.2.5, gymnasium 1.4.0, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import contextlib
import copy
import itertools
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = np.array([
    [1, 1, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1], [0, 1, 1, 0], [0, 1, 1, 0], [1, 1, 1, 0],
    [0, 1, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 1], [0, 1, 1, 0], [0, 1, 1, 1], [0, 1, 1, 1], [1, 1, 1, 0],
    [1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 1],
    [0, 0, 0, 1], [0, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 1, 1], [1, 0, 1, 0], [1, 0, 1, 0], [1, 0, 1, 1],
    [1, 0, 1, 1], [1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1], [1, 1, 0, 0],
    [1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 1], [1, 1, 1, 1], [0, 0, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1], [0, 1, 1, 1],
    [0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0], [1, 1, 0, 1], [1, 0, 0, 1], [1, 0, 0, 1], [1, 0, 1, 1], [0, 1, 1, 0],
    [1, 1, 0, 0], [0, 1, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0],
    [0, 0, 1, 0], [1, 1, 1, 1], [1, 1, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1], [1, 1, 1, 0], [0, 1, 0, 1], [0, 1, 1, 0],
    [1, 0, 0, 1],
], 'i8')


def merged(arguments: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    joined = dict(arguments)
    for name, value in more.items():
        are_dicts = isinstance(value, dict) and isinstance(joined.get(name), dict)
        joined[name] = merged(joined[name], value) if are_dicts else value
    return joined


def create(**more):
    import envpool

    return envpool.make_gymnasium('CartPole-v1', **merged(dict(num_envs=4, num_threads=2), more))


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


def plain(value: Any) -> Any:
    """Records become dicts, so that a field is known by its name."""
    if hasattr(value, "_asdict"):
        return {name: plain(part) for name, part in value._asdict().items()}
    if hasattr(type(value), "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return {key: plain(part) for key, part in value.items()} if isinstance(value, dict) else value


class EnvPoolDriver(Driver):
    resets_itself = True

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        """Only `make` takes a seed."""
        returned = self.env.reset()
        observation, info = self.parted(returned) if hasattr(returned, "step_type") else returned
        return observation, info

    def step(self, action: Any) -> Returned:
        returned = self.env.step(action)
        if not hasattr(returned, "step_type"):
            return tuple(returned)
        observation, info = self.parted(returned)
        is_last = returned.step_type == 2
        return (
            observation,
            returned.reward,
            is_last & (returned.discount == 0),
            is_last & (returned.discount != 0),
            info,
        )

    def parted(self, time_step: Any) -> tuple[Any, Any]:
        """A time step has the info among its observations."""
        info = plain(time_step.observation)
        if "obs" in info:
            return info.pop("obs"), info
        return {name: info.pop(name) for name in self.env.spec.observation_space}, info


class Seeded:
    """The environment, with its own way to take a seed before each seeded reset."""

    def __init__(self, **more):
        self.more, self.current = more, EnvPoolDriver(create(**more))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.current, name)

    def reset(self, seed=None, **options):
        if seed is not None:
            SEED = seed
            with contextlib.suppress(Exception):
                self.current.close()
            self.current = EnvPoolDriver(create(**merged(self.more, dict(seed=SEED))))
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
    list(play(env, SEED, ACTIONS[:72]))
    return env


def rest(env):
    return values(itertools.islice(play(Resumed(env), SEED, ACTIONS[72:]), 1, None))


if __name__ == "__main__":
    expected, env = rest(begun()), begun()
    if rest(copy_of(env)) != expected:
        fail("the copy does not go on as the original would")
    if rest(env) != expected:
        fail("playing the copy has disturbed the original")
    print("The copy is exact.")
