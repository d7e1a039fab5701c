"""TextArena, whose games for language models take and return text."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Mapping
from typing import Any

from envaudit.worker.apis.base import Choose, Returned, has_methods, is_instance
from envaudit.worker.apis.driven import Driven, Driver, module_of
from envaudit.worker.apis.spaces import Space, texts
from envaudit.worker.failures import Unusable

_CHOICE = re.compile(r"\[[^\[\]\n]{1,60}\]")
_SENDER = re.compile(r"\[([^\[\]\n]*)\] ")
_OFFER = re.compile(r"\b(available|valid|legal|possible|allowed) (moves|actions|choices|options)\b", re.IGNORECASE)
_READ_CHARACTERS = 20_000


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


class TextArena(Driven):
    api = library = "textarena"
    driver = TextArenaDriver
    driving: TextArenaDriver
    warm_imports = registering_modules = ("textarena",)
    framework_modules = ("textarena.core", "textarena.state", "textarena.envs.registration")
    _offered: tuple[str, ...] = ()
    _accepted: bool | None = None

    @classmethod
    def names(cls) -> Mapping[str, str]:
        registry = getattr(sys.modules.get("textarena.envs.registration"), "ENV_REGISTRY", {})
        return {name: module_of(spec.entry_point, cls.library) for name, spec in registry.items()}

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "textarena.core", "Env")

    @classmethod
    def resembles(cls, env: Any) -> bool:
        return has_methods(env, "reset", "step", "get_observation", "close") and not hasattr(env, "action_space")

    def spaces(self) -> tuple[Space, Space]:
        return Space("Text"), Space("Text")

    def reset(self, seed: int | None) -> Returned:
        self._offered = ()
        return super().reset(seed)

    def step(self, action: Any) -> Returned:
        """A valid move counts as a turn of its player. The invalid one that ends a game does too, and is marked."""
        record = getattr(getattr(self.env, "state", None), "game_info", {}).get(self.driving.player, {})
        turns = record.get("turn_count")
        returned = super().step(action)
        self._accepted = None if turns is None else record["turn_count"] > turns and not record.get("invalid_move")
        return returned

    def was_accepted(self) -> bool | None:
        return self._accepted

    def mover(self) -> Any:
        return self.driving.player

    def next_action(self, choose: Choose) -> Any:
        """A policy gets the whole prompt as its observation, and the choices as its `action_space`."""
        prompt = self.driving.prompt
        if not self.listed_actions:
            self._offered = offered_in(prompt, self._offered)
        offered = self.listed_actions or self._offered
        return choose(self.driving.player, texts(offered) if offered else _NO_TEXTS, prompt, self.returned[4])


class _NoTexts(Space):
    def own_draw(self, *_: Any) -> None:
        raise Unusable("its prompt offers no choices; give each with --action, or give a --policy")


_NO_TEXTS = _NoTexts("Text", native=())


def offered_in(prompt: Any, known: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The words in brackets that the game itself says: on the last line that lists moves, else those that are `known`
    from this episode, else all. A prompt is a text, or a list of messages with their senders. The game is -1."""
    if not isinstance(prompt, str):
        prompt = "\n".join(message for sender, message, *_ in prompt if sender == -1)
    lines = []
    for line in prompt[-_READ_CHARACTERS:].splitlines():
        sender = _SENDER.match(line)
        if sender is None or not re.fullmatch(r"GAME|Player.*", sender[1]):
            lines.append(line)
        elif sender[1] == "GAME":
            lines.append(line[sender.end() :])
    listing = [line for line in lines if _OFFER.search(line) and _CHOICE.search(line)]
    if known and not listing:
        return known
    return tuple(dict.fromkeys(_CHOICE.findall(listing[-1] if listing else "\n".join(lines))))
