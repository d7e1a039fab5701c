"""OpenSpiel's games, through its `rl_environment`, which plays the chance nodes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from envaudit.core.target import Target
from envaudit.worker.apis.base import Choose, MakeCall, Returned, is_instance
from envaudit.worker.apis.driven import Driven, Driver
from envaudit.worker.apis.spaces import Space, discrete

_MODULE = "open_spiel.python.rl_environment"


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


class OpenSpiel(Driven):
    api = library = "open_spiel"
    driver = OpenSpielDriver
    warm_imports = registering_modules = (_MODULE,)

    @classmethod
    def names(cls) -> Mapping[str, str]:
        """The games that it can play with no arguments."""
        games = sys.modules[_MODULE].registered_games() if _MODULE in sys.modules else ()
        return {
            game.short_name: _MODULE
            for game in games
            if game.default_loadable
            and game.dynamics.name != "MEAN_FIELD"
            and (game.provides_information_state_tensor or game.provides_observation_tensor)
        }

    @classmethod
    def make_call(cls, target: Target) -> MakeCall:
        return MakeCall(_MODULE, "Environment", (target.name,))

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, _MODULE, "Environment") or is_instance(env, "pyspiel", "Game")

    def spaces(self) -> tuple[Space, Space]:
        return Space("TimeStep"), discrete(self.env.action_spec()["num_actions"])

    def next_action(self, choose: Choose) -> Any:
        import numpy as np

        observation, space = self.returned[0], self._spaces[1]
        moves = []
        for player in [observation["current_player"]] if self.env.is_turn_based else range(self.env.num_players):
            mask = np.zeros(space.sizes, bool)
            mask[observation["legal_actions"][player]] = True
            moves.append(int(choose(player, space, observation, {"action_mask": mask})) if mask.any() else 0)
        return moves

    def mover(self) -> Any:
        return self.returned[0]["current_player"]

    def from_single(self, action: Any) -> Any:
        return [int(action)]
