"""Pins the global generators of numpy and of Python, and gives chosen lines other values from them."""

from __future__ import annotations

import copy
import random
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from envaudit.audit.in_stack.chance.sites import Sites, Variation
from envaudit.core.causes import Cause
from envaudit.worker.process.stand_in import replace

_SETTERS, _GETTERS = ("seed", "setstate", "set_state"), ("getstate", "get_state")


def pin_generators(sites: Sites, variation: Variation) -> None:
    numpy_home = getattr(np.random, "mtrand")  # noqa: B009 (absent from some type stubs)
    numpy_generator = _Generator(sites, variation, Cause.GLOBAL_NUMPY_RNG, numpy_home._rand)
    numpy_generator.stand_in(np.random)
    python_generator = _Generator(sites, variation, Cause.GLOBAL_PYTHON_RNG, vars(random)["_inst"])
    python_generator.stand_in(random)
    # scipy and others draw from the object behind the functions.
    numpy_home._rand = numpy_generator.twin(np.random)
    vars(random)["_inst"] = python_generator.twin(random)


class _Generator:
    def __init__(self, sites: Sites, variation: Variation, source: Cause, real: Any) -> None:
        self._sites, self._variation, self._source, self._real = sites, variation, source, real
        real.seed(sites.key(source))
        self._streams: dict[str, Any] = {}
        self._is_seeded = False
        self._names: list[str] = []

    def stand_in(self, module: Any) -> None:
        for name, value in list(vars(module).items()):
            is_method = getattr(value, "__self__", None) is self._real or name == "seed"
            if is_method and name not in _GETTERS and hasattr(self._real, name):
                self._names.append(name)
                replace(module, name, partial(self._set if name in _SETTERS else self._draw, name))

    def twin(self, module: Any) -> Any:
        """An object of the generator's class whose methods are the module's functions."""
        names = [*self._names, *(name for name in _GETTERS if hasattr(module, name))]
        twin = type(type(self._real).__name__, (type(self._real),), {})(0)
        for name in names:
            setattr(twin, name, getattr(module, name))
        return twin

    def _set(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        self._is_seeded = True
        return getattr(self._real, name)(*arguments, **keywords)

    def _draw(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Until the environment seeds it, each line has a stream of its own. So a line whose values only decide how
        many more are drawn is not blamed for what the later lines then get."""
        site, key, _ = self._sites.note(self._source)
        if self._is_seeded:
            draw: Callable[..., Any] = getattr(self._real, name)
            if not (key and self._variation.varies_seeded):
                return draw(*arguments, **keywords)
            # The real generator moves on as it would have, so that every other line keeps its values.
            draw(*(map(copy.copy, arguments) if name == "shuffle" else arguments), **keywords)
        if site not in self._streams:
            self._streams[site] = type(self._real)(zlib.crc32(f"{site} {key}".encode()))
        return getattr(self._streams[site], name)(*arguments, **keywords)
