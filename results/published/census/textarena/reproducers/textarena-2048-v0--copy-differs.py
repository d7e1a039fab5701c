"""Exits with 1 while the fault is there, and with 0 once it is fixed."""

# textarena/2048-v0 has the note copy-differs: a deep copy taken after step 25 of seed 0 disturbs the original: at
# step 26, observation["text"] is '(5896 characters, SHA-256
# 7435761f8369f6c89ae6861a0e41ca4f347bcd93272bb08a879c743067ccfd89) ...--+\n| 2 16 4 2 |\n| 4 8 4 . |\n| 8 . . . |\n|
# . . 2 . |\n+--... and not '(5896 characters, SHA-256
# 8af0e24acb0ff22cda677e2e147c1988b336fe78d11ee5a1eff05954d47e1bc7) ...--+\n| 2 16 4 2 |\n| 4 8 4 . |\n| 8 . . . |\n|
# . . 2 . |\n+--...
# Found by envaudit with textarena 0.7.4, numpy 2.4.6, python 3.11.2.

from __future__ import annotations

import contextlib
import copy
import hashlib
import itertools
import sys

FIELDS = ("observation", "reward", "terminated", "truncated", "info")
ACTIONS = [
    '[Down]', '[Down]', '[Left]', '[Up]', '[Right]', '[Up]', '[Right]', '[Up]', '[Down]', '[Left]', '[Up]',
    '[Left]', '[Left]', '[Down]', '[Up]', '[Left]', '[Up]', '[Up]', '[Right]', '[Right]', '[Up]', '[Left]',
    '[Down]', '[Up]', '[Up]', '[Up]', '[Down]', '[Left]', '[Left]', '[Left]', '[Up]', '[Left]', '[Left]', '[Down]',
    '[Up]', '[Right]', '[Right]', '[Up]', '[Down]', '[Down]', '[Down]', '[Left]', '[Down]', '[Right]', '[Up]',
    '[Right]', '[Up]', '[Up]', '[Right]', '[Right]', '[Down]', '[Up]', '[Up]', '[Right]', '[Right]', '[Right]',
    '[Up]', '[Down]', '[Right]', '[Down]', '[Up]', '[Left]', '[Up]', '[Down]', '[Up]', '[Up]', '[Left]', '[Down]',
    '[Up]', '[Down]', '[Up]', '[Left]', '[Left]', '[Left]', '[Right]', '[Right]', '[Down]', '[Right]', '[Left]',
    '[Down]', '[Up]', '[Left]', '[Left]', '[Down]', '[Left]', '[Up]', '[Left]', '[Up]', '[Down]', '[Left]',
    '[Left]', '[Up]', '[Right]', '[Left]', '[Right]', '[Left]', '[Left]', '[Up]', '[Up]', '[Right]', '[Right]',
    '[Right]', '[Up]', '[Right]', '[Right]', '[Right]', '[Up]', '[Right]', '[Right]', '[Left]', '[Down]', '[Up]',
    '[Down]', '[Up]', '[Left]', '[Up]', '[Up]', '[Up]', '[Up]', '[Right]', '[Down]', '[Left]', '[Up]', '[Left]',
    '[Down]',
]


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


def fail(words):
    sys.exit(f"The fault is there: {words}")


SEED = 0


def values(results):
    found = []
    try:
        for result in results:
            with contextlib.suppress(LookupError, AttributeError, TypeError):
                value = result["observation"]["text"]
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
