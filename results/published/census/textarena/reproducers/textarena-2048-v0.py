"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# textarena/2048-v0 is leaky: seed 0, step 1: observation["text"] is ... . . . |\n| 2 . . . |\n| 2 . 4 .
# |\n+---------------------------+' on a new instance, ... . . 2 |\n| . . . . |\n| 2 . 4 .
# |\n+---------------------------+' when the caller also draws from random
# Cause: global-python-rng textarena/envs/Game2048/env.py:151 textarena/envs/Game2048/env.py:152
# Found by envaudit with textarena 0.7.4, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import copy
import hashlib
import itertools
import os
import random
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = ['[Down]']


def create(**more):
    import textarena

    return textarena.make('2048-v0', **more)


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


class TextArenaDriver(Driver):
    """The reward has one number for each player. A long prompt stands as its digest and its end."""

    players = 0

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        refusals = []
        for players in [self.players] if self.players else range(1, 16):  # a game tells only by refusing
            try:
                self.env.reset(num_players=players, seed=seed)
            except (AssertionError, ValueError) as error:
                refusals.append(error)
            else:
                self.players = players
                return self.observation(), {}
        raise next((error for error in refusals if "player" not in str(error).lower()), refusals[0])

    def step(self, action: Any) -> Returned:
        done, info = self.env.step(action)
        observation = self.observation()
        reward = [0] * self.players
        if done:
            rewards, outcome = self.env.close()
            reward = [rewards.get(player, 0) if rewards else 0 for player in range(self.players)]
            info = {**info, "outcome": outcome}
        return observation, reward[0] if self.players == 1 else reward, bool(done), False, info

    def observation(self) -> Any:
        """Reading it empties it, so that is done once a turn."""
        self.player, self.prompt = self.env.get_observation()
        shown = self.prompt
        if isinstance(shown, str) and len(shown) > 4000:
            digest = hashlib.sha256(shown.encode(errors="replace")).hexdigest()
            shown = f"({len(shown)} characters, SHA-256 {digest}) ...{shown[-1000:]}"
        return {"player": self.player, "text": shown}

    def close(self) -> None:
        """Its `close` only gives the rewards."""


def make(**more):
    return TextArenaDriver(create(**more))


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
        value = result["observation"]["text"]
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


def with_draws(results):
    random.random()
    for result in results:
        yield result
        random.random()


def scenario():
    env = make()
    values = record(with_draws(play(env, 0, ACTIONS)))
    return values


if __name__ == "__main__":
    compare(record(play(make(), 0, ACTIONS)), scenario())
    print("Both instances agree.")
