"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# crafter:Env is diverged: seed 0, step 10: info["semantic"][14][6] is 2 in one fresh process, 15 in another
# Cause: address-order
# Found by envaudit with crafter 1.8.3, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [np.int64(14)] * 20


def merged(arguments: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    joined = dict(arguments)
    for name, value in more.items():
        are_dicts = isinstance(value, dict) and isinstance(joined.get(name), dict)
        joined[name] = merged(joined[name], value) if are_dicts else value
    return joined


def create(**more):
    import crafter

    return crafter.Env(**merged(dict(), more))


import inspect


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


class OldGymDriver(Driver):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.takes_seed = self._takes_seed()  # now, as a reset is timed

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        return self.env.reset(seed=seed) if seed is not None and self.takes_seed else self.env.reset(), {}

    def _takes_seed(self) -> bool:
        """A wrapper's `**kwargs` only pass it on."""
        import inspect

        layer = self.env
        while True:
            taken = inspect.signature(layer.reset).parameters
            inner = getattr(layer, "__dict__", {}).get("env")
            passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
            if not hasattr(inner, "reset") or not (passes_on or "seed" in taken):
                return "seed" in taken
            layer = inner

    def step(self, action: Any) -> Returned:
        returned = self.env.step(action)
        if len(returned) == 5:  # Gym 0.25 with new_step_api
            return tuple(returned)
        observation, reward, done, info = returned
        is_cut = isinstance(info, dict) and bool(info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not is_cut, bool(done) and is_cut, info


class Seeded:
    """The environment, with its own way to take a seed before each seeded reset."""

    def __init__(self, **more):
        self.more, self.current = more, OldGymDriver(create(**more))

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.current, name)

    def reset(self, seed=None, **options):
        if seed is not None:
            SEED = seed
            with contextlib.suppress(Exception):
                self.current.close()
            self.current = OldGymDriver(create(**merged(self.more, dict(seed=SEED))))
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


def read(result):
    try:
        value = result["info"]["semantic"]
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
    # Whatever a program did before decides where new objects lie in memory.
    clutter = [bytes(size % 200) for size in random.SystemRandom().sample(range(20000), 20000)][::2]
    with open(os.environ["RECORD_IN"], "w") as file:
        json.dump(scenario(), file)
elif __name__ == "__main__":
    first = in_new_process(1)
    for number in [2, 3, 4, 5, 6, 7, 8, 9, 10]:
        compare(first, in_new_process(number))
    print("All processes agree.")
