"""Gymnasium's environments, alone or as a vector."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from envaudit.worker.apis.base import Adapter, Choose, Returned, action_mask, unknown_api
from envaudit.worker.failures import Unusable


class Gymnasium(Adapter):
    api = "gymnasium"

    def reset(self, seed: int | None) -> Returned:
        returned = self._raw_reset(seed)
        is_pair = isinstance(returned, (tuple, list)) and len(returned) == 2
        if not is_pair or (self._is_guessed and not isinstance(returned[1], (Mapping, list, type(None)))):
            raise self._breach("reset() must return an observation and info")
        self.returned = (returned[0], None, None, None, returned[1])
        return self.returned

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = bool(returned[2] or returned[3])
        return returned

    def next_action(self, choose: Choose) -> Any:
        info = self.returned[4]
        if self._mask_method is not None and action_mask(self.returned[0], info) is None:
            info = {**(info or {}), "action_mask": self.watch.time(self._mask_method)}
        return choose(None, self.env.action_space, self.returned[0], info)

    def has_mask_method(self) -> bool:
        return self._mask_method is not None

    @functools.cached_property
    def _mask_method(self) -> Callable[[], Any] | None:
        """sb3-contrib's `action_masks()`, of the outermost layer that has it."""
        for layer in self.layers():
            if inspect.getattr_static(layer, "action_masks", None) is not None and callable(layer.action_masks):
                return layer.action_masks  # type: ignore[no-any-return]
        return None

    def spaces(self) -> tuple[Any, Any]:
        return getattr(self.env, "observation_space", None), self.env.action_space

    def checker(self) -> Callable[[], None] | None:
        from gymnasium.utils.env_checker import check_env

        return lambda: check_env(getattr(self.env, "unwrapped", self.env), skip_render_check=True)


class Vector(Gymnasium):
    api = "vector"

    def reset(self, seed: int | None) -> Returned:
        shape = getattr(self.env.action_space, "shape", None)
        if shape is not None and shape == getattr(getattr(self.env, "single_action_space", None), "shape", None):
            raise unknown_api(self.env, "its action_space is that of one member, not of the batch")
        return super().reset(seed)

    def autoreset_mode(self) -> str:
        mode = getattr(self.env, "metadata", {}).get("autoreset_mode", "undeclared")
        return str(getattr(mode, "value", mode))

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = self.autoreset_mode() == "Disabled" and (any(returned[2]) or any(returned[3]))
        return returned

    def episodes_ended(self) -> int:
        return sum(bool(ended or cut) for ended, cut in zip(self.returned[2], self.returned[3]))

    def tally(self) -> tuple[float, bool, bool]:
        raise Unusable("it is a vector environment; name a single one")

    def checker(self) -> None:
        return None
