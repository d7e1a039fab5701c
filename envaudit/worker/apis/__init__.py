"""The table of the APIs that envaudit can drive. Code outside this package asks what an API can do, never its name.

To add one, subclass `Adapter` in a module of this package, and add the class to `APIS`. The host reads the table too,
and so does the job that times an import. So these modules import numpy and environment packages only inside functions.
"""

from __future__ import annotations

from typing import Any, TypeVar

from envaudit.core.target import FACTORY, Target
from envaudit.worker.apis.base import Adapter, Choose, Returned, Stopwatch, unknown_api
from envaudit.worker.apis.dm_env import DmEnv
from envaudit.worker.apis.driven import Driven
from envaudit.worker.apis.envpool import EnvPool
from envaudit.worker.apis.gym import Gym, OldGym
from envaudit.worker.apis.gymnasium import Gymnasium, Vector
from envaudit.worker.apis.gymnax import Gymnax
from envaudit.worker.apis.jumanji import Jumanji
from envaudit.worker.apis.open_spiel import OpenSpiel
from envaudit.worker.apis.pettingzoo import Aec, Parallel
from envaudit.worker.apis.pgx import Pgx
from envaudit.worker.apis.spaces import Space
from envaudit.worker.apis.textarena import TextArena
from envaudit.worker.apis.vec_env import VecEnv

__all__ = ["Adapter", "Choose", "Returned", "Space", "Stopwatch"]

APIS: list[type[Adapter]] = [
    *(Gymnasium, Gym, OldGym, Vector, Aec, Parallel, DmEnv),
    *(Gymnax, Jumanji, Pgx, EnvPool, OpenSpiel, VecEnv, TextArena),
]
"""An id belongs to the first API that lists it. An object belongs to the last that recognises it, as a later API may
build on an earlier one. In a worker, the user's own come last."""

LIBRARIES = tuple(dict.fromkeys(adapter.library for adapter in APIS))
_Added = TypeVar("_Added", bound="type[Driven]")


def register(adapter: _Added) -> _Added:
    """Adds a user's API to the table."""
    if not (isinstance(adapter, type) and issubclass(adapter, Driven)):
        raise TypeError("register takes a subclass of Driven")
    missing = sorted(adapter.__abstractmethods__) + [name for name in ("api", "driver") if _is_unset(adapter, name)]
    if missing:
        raise TypeError(f"{adapter.__name__} needs {' and '.join(missing)}")
    if any(known.api == adapter.api and known.__qualname__ != adapter.__qualname__ for known in APIS):
        raise ValueError(f"there is an API named {adapter.api} already")
    APIS.append(adapter)
    return adapter


def _is_unset(adapter: type[Driven], name: str) -> bool:
    return getattr(adapter, name) is getattr(Driven, name)


def adapt(env: Any, watch: Stopwatch) -> Adapter:
    for adapter in reversed(APIS):
        if adapter.recognises(env):
            return adapter(env, watch)
    for adapter in reversed(APIS):
        if adapter.resembles(env):
            return adapter(env, watch, is_guessed=True)
    raise unknown_api(env, "it has no reset, step and action_space")


def api_named(name: str) -> type[Adapter]:
    """By the name that results and targets hold. Of a user's API, the host knows only that it has a driver."""
    return {adapter.api: adapter for adapter in APIS}.get(name, Driven)


def likely_api(target: Target) -> type[Adapter]:
    """Before the target is made. What a factory gives is not known until then, and is mostly Gymnasium's."""
    if target.maker != FACTORY and api_named(target.maker).has_own_namespace:
        return api_named(target.maker)
    for adapter in APIS:
        if adapter.library == target.package:
            return adapter
    return Gymnasium if target.maker == FACTORY else api_named(target.maker)
