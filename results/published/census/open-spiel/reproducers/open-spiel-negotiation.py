"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# open_spiel/negotiation is leaky: seed 1, step 0: observation["info_state"][0][10] is 0.0 on a new instance, 1.0 on
# one that was reset with seed 0
# Cause: state-leak Environment._game
# Found by envaudit with open-spiel 2.0.2, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import copy
import itertools
import os
import sys

import numpy as np

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = []


def create(**more):
    import open_spiel.python.rl_environment

    return open_spiel.python.rl_environment.Environment('negotiation', **more)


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


class OpenSpielDriver(Driver):
    """An action is a list: of one move, or of one for each player where all move at once. So is the reward."""

    def __init__(self, env: Any) -> None:
        from open_spiel.python import rl_environment

        self.env = env if hasattr(env, "step") else rl_environment.Environment(env)

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        if seed is not None:
            self.env.seed(seed)
        return self.observation(self.env.reset()), {}

    def step(self, action: Any) -> Returned:
        step = self.env.step(action)
        return self.observation(step), step.rewards, step.last(), False, {}

    def observation(self, time_step: Any) -> Any:
        import numpy as np

        seen = time_step.observations
        return {**seen, "info_state": np.array(seen["info_state"]), "current_player": int(seen["current_player"])}


def make(**more):
    return OpenSpielDriver(create(**more))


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
        value = result["observation"]["info_state"]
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
    for _ in play(env, 0, []):
        pass
    values = record(play(env, 1, ACTIONS))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 1, ACTIONS)), scenario())
    print("Both instances agree.")
