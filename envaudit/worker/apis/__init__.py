"""The table of the APIs that envaudit can drive. Code outside this package asks what an API can do, never its name.

To add one, subclass `Adapter` in a module of this package, and add the class to `APIS`. The host reads the table too,
and so does the job that times an import. So these modules import numpy and environment packages only inside functions.
"""

from __future__ import annotations

from typing import Any

from envaudit.core.target import FACTORY, Target
from envaudit.worker.apis.base import Adapter, Choose, Returned, Stopwatch, unknown_api
from envaudit.worker.apis.gymnasium import Gymnasium, Vector
from envaudit.worker.apis.pettingzoo import Aec, Parallel
from envaudit.worker.apis.spaces import Space

__all__ = ["Adapter", "Choose", "Returned", "Space", "Stopwatch"]

APIS: tuple[type[Adapter], ...] = (Gymnasium, Vector, Aec, Parallel)
"""An id belongs to the first API that lists it. An object belongs to the last that recognises it, as a later API may
build on an earlier one."""

LIBRARIES = tuple(dict.fromkeys(adapter.library for adapter in APIS))


def adapt(env: Any, watch: Stopwatch) -> Adapter:
    for adapter in reversed(APIS):
        if adapter.recognises(env):
            return adapter(env, watch)
    for adapter in reversed(APIS):
        if adapter.resembles(env):
            return adapter(env, watch, is_guessed=True)
    raise unknown_api(env, "it has no reset, step and action_space")


def api_named(name: str) -> type[Adapter]:
    """By the name that results and targets hold."""
    return {adapter.api: adapter for adapter in APIS}[name]


def likely_api(target: Target) -> type[Adapter]:
    """Before the target is made. What a factory gives is not known until then, and is mostly Gymnasium's."""
    for adapter in APIS:
        if adapter.library == target.package:
            return adapter
    return Gymnasium if target.maker == FACTORY else api_named(target.maker)
