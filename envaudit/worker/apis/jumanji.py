"""Jumanji, whose state carries the key."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.worker.apis.base import is_instance
from envaudit.worker.apis.compiled import Compiled, CompiledDriver
from envaudit.worker.apis.driven import module_of
from envaudit.worker.apis.spaces import Draw, Kind, Space, space_of


class JumanjiDriver(CompiledDriver):
    def begin(self, key: Any) -> Any:
        state, step = self.env.reset(key)
        return state, (step.observation, step.extras or {})

    def advance(self, key: Any, state: Any, action: Any) -> Any:
        state, step = self.env.step(state, action)
        is_cut = step.last() & (step.discount != 0).any()
        info = {**(step.extras or {}), "discount": step.discount}
        return state, (step.observation, step.reward, step.last() & ~is_cut, is_cut, info)


class _Choices(Space):
    """Its mask has a flag for each combination, or a row for each choice. An illegal move is no crash in this API."""

    def own_draw(self, new_seed: Callable[[], int], on_foreign_code: Callable[[], None]) -> Draw:
        import numpy as np

        generator, sizes = np.random.default_rng(new_seed()), self.sizes.ravel()

        def one_of(flags: Any) -> Any:
            return generator.choice(np.flatnonzero(flags) if flags.any() else flags.size)

        def draw(mask: Any) -> Any:
            if np.shape(mask) == tuple(sizes):
                values = np.unravel_index(one_of(mask), mask.shape)
            elif np.shape(mask) == (*self.shape, sizes.max()):
                values = tuple(one_of(row[:size]) for row, size in zip(mask.reshape(len(sizes), -1), sizes))
            else:
                values = generator.integers(sizes)
            return np.reshape(values, self.shape).astype(self.dtype)

        return draw


class Jumanji(Compiled):
    api = library = "jumanji"
    driver = JumanjiDriver
    registering_modules = ("jumanji",)
    warm_imports = ("jax", "chex", "gymnasium", "matplotlib.pyplot")

    @classmethod
    def names(cls) -> Mapping[str, str]:
        registry = getattr(sys.modules.get("jumanji.registration"), "_REGISTRY", {})
        return {name: module_of(spec.entry_point, cls.library) for name, spec in registry.items()}

    @classmethod
    def recognises(cls, env: Any) -> bool:
        return is_instance(env, "jumanji.env", "Environment")

    def spaces(self) -> tuple[Space, Space]:
        specs = (self.env.observation_spec, self.env.action_spec)  # methods, before release 1.0
        observation, action = (space_of(spec() if callable(spec) else spec) for spec in specs)
        if action.kind is Kind.BOX and action.dtype.kind in "iu" and not action.limits()[0].any():
            return observation, _Choices(**{**vars(action), "sizes": action.limits()[1] + 1})
        return observation, _Choices(**vars(action)) if action.kind is Kind.MULTI_DISCRETE else action

    def episode_limit(self) -> Any:
        return getattr(self.env, "time_limit", None)
