"""gymnax, whose step also starts the next episode."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from envaudit.worker.apis.base import Returned, has_methods
from envaudit.worker.apis.compiled import Compiled, CompiledDriver
from envaudit.worker.apis.driven import module_of
from envaudit.worker.apis.spaces import Space, space_of


class GymnaxDriver(CompiledDriver):
    resets_itself = True

    def __init__(self, made: Any) -> None:
        env, self.params = made if isinstance(made, tuple) else (made, made.default_params)
        super().__init__(env)

    def begin(self, key: Any) -> Any:
        observation, state = self.env.reset(key, self.params)
        return state, (observation, {})

    def advance(self, key: Any, state: Any, action: Any) -> Any:
        observation, state, reward, *flags, info = self.env.step(key, state, action, self.params)
        terminated, truncated = flags if len(flags) == 2 else (*flags, False)  # older releases have only `done`
        return state, (observation, reward, terminated, truncated, info)


class Gymnax(Compiled):
    api = library = "gymnax"
    driver = GymnaxDriver
    driving: GymnaxDriver
    registering_modules = ("gymnax",)
    warm_imports = ("jax", "flax.struct", "gymnasium", "matplotlib.pyplot", "seaborn")

    @classmethod
    def names(cls) -> Mapping[str, str]:
        registration = sys.modules.get("gymnax.registration")
        factories = getattr(registration, "_registry", {})
        return {
            name: module_of(factories.get(name), cls.library) for name in getattr(registration, "registered_envs", ())
        }

    @classmethod
    def recognises(cls, env: Any) -> bool:
        inner = env[0] if isinstance(env, tuple) and len(env) == 2 else env
        return has_methods(inner, "reset", "step", "action_space") and hasattr(inner, "default_params")

    def spaces(self) -> tuple[Space, Space]:
        params = self.driving.params
        return space_of(self.env.observation_space(params)), space_of(self.env.action_space(params))

    def as_single(self) -> Returned:
        observation, reward, terminated, truncated, info = self.returned
        if terminated or truncated:
            observation = info.get("final_observation")
        return observation, reward, terminated, truncated, info

    def episode_limit(self) -> Any:
        return getattr(self.driving.params, "max_steps_in_episode", None)
