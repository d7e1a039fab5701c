"""Gymnasium's environments, alone or as a vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from envaudit.worker.adapters.base import Adapter, Choose, Returned
from envaudit.worker.failures import Unusable


class Gymnasium(Adapter):
    api = "gymnasium"

    def reset(self, seed: int | None) -> Returned:
        returned = self._raw_reset(seed)
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError("reset() must return an observation and info")
        self.returned = (returned[0], None, None, None, returned[1])
        return self.returned

    def step(self, action: Any) -> Returned:
        self.returned = returned = self._raw_step(action)
        self.over = bool(returned[2] or returned[3])
        return returned

    def next_action(self, choose: Choose) -> Any:
        return choose(None, self.env.action_space, self.returned[0], self.returned[4])

    def spaces(self) -> tuple[Any, Any]:
        return getattr(self.env, "observation_space", None), self.env.action_space

    def checker(self) -> Callable[[], None] | None:
        from gymnasium.utils.env_checker import check_env

        return lambda: check_env(getattr(self.env, "unwrapped", self.env), skip_render_check=True)


class Vector(Gymnasium):
    api = "vector"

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
