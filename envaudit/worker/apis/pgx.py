"""pgx, whose board games keep all that a call returns in one state."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping
from typing import Any

from envaudit.worker.apis.base import is_instance
from envaudit.worker.apis.compiled import Compiled, CompiledDriver
from envaudit.worker.apis.spaces import Space, box, compound, discrete, space_of


class PgxDriver(CompiledDriver):
    """The reward of a game for several has one number for each player."""

    def begin(self, key: Any) -> Any:
        state = self.env.init(key)
        return state, (self.observation(state), {})

    def advance(self, key: Any, state: Any, action: Any) -> Any:
        state = self.env.step(state, action, key)
        return state, (self.observation(state), state.rewards.squeeze(), state.terminated, state.truncated, {})

    def observation(self, state: Any) -> Any:
        return {
            "observation": state.observation,
            "action_mask": state.legal_action_mask,
            "player": state.current_player,
        }


class Pgx(Compiled):
    api = library = "pgx"
    driver = PgxDriver
    registering_modules = ("pgx",)
    warm_imports = ("jax",)

    @classmethod
    def names(cls) -> Mapping[str, str]:
        return dict.fromkeys(getattr(sys.modules.get("pgx"), "available_envs", tuple)(), cls.library)

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "pgx", "Env")

    @functools.cached_property
    def _shapes(self) -> Any:
        """It declares no spaces, and its `num_actions` would play a whole reset uncompiled."""
        import jax

        return jax.eval_shape(self.env.init, jax.random.PRNGKey(0))

    def spaces(self) -> tuple[Space, Space]:
        (actions,) = self._shapes.legal_action_mask.shape
        parts = {"observation": space_of(self._shapes.observation), "action_mask": box(0, 1, (actions,), bool)}
        return compound({**parts, "player": discrete(self.env.num_players)}), discrete(actions, dtype="int32")
