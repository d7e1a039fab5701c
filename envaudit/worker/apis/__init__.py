"""One face for Gymnasium, vector, AEC and Parallel environments. Nothing above this package branches on the API."""

from __future__ import annotations

import sys
from typing import Any

from envaudit.worker.apis.base import Adapter, Choose, Returned, Stopwatch, unknown_api
from envaudit.worker.apis.several import Aec, Parallel
from envaudit.worker.apis.single import Gymnasium, Vector

__all__ = ["Adapter", "Choose", "Returned", "Stopwatch", "adapt"]

_BY_BASE_CLASS: tuple[tuple[str, str, type[Adapter]], ...] = (
    ("pettingzoo.utils.env", "AECEnv", Aec),
    ("pettingzoo.utils.env", "ParallelEnv", Parallel),
    ("gymnasium.vector", "VectorEnv", Vector),
    ("gymnasium.core", "Env", Gymnasium),
)
_BY_ATTRIBUTE: tuple[tuple[str, type[Adapter]], ...] = (
    ("last", Aec),
    ("possible_agents", Parallel),
    ("single_action_space", Vector),
    ("action_space", Gymnasium),
)


def adapt(env: Any, watch: Stopwatch) -> Adapter:
    for module, name, adapter in _BY_BASE_CLASS:
        if isinstance(env, getattr(sys.modules.get(module), name, ())):
            return adapter(env, watch)
    if hasattr(env, "reset") and hasattr(env, "step") and not isinstance(env, type):
        for attribute, adapter in _BY_ATTRIBUTE:
            if hasattr(env, attribute):
                return adapter(env, watch, is_guessed=True)
    raise unknown_api(env, "it has no reset, step and action_space")
