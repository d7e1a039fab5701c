"""Pins every source of chance: entropy, the global generators, the clocks, the process id, threads and the heap.

A varied source runs the same code as a pinned one and gives other values, so a variation differs in nothing else.
"""

from __future__ import annotations

import copy
import hashlib
import os
import random
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from envaudit.audit.in_stack.threads import pin_threads
from envaudit.core.causes import Cause
from envaudit.core.text import clean
from envaudit.worker.process.stand_in import replace, set_wall_clock

REPLY = b"V"
"""The frame of a journal that holds the reply of one variation."""
_GO_BETWEENS = (
    *("numpy.", "scipy.", "pandas.", "sklearn.", "networkx."),
    *("gymnasium.utils.seeding.", "gymnasium.spaces.", "gymnasium.core."),
)
"""These draw for their caller, whose line is the one to show."""
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_OUR_CALLS = ("envaudit.worker.apis", "envaudit.worker.making", "envaudit.worker.jobs.play")
_EPOCH_SECONDS = 1_750_000_000.0
_TICK_SECONDS = 0.000_937
_CLOCKS = ("monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_clutter: list[object] = []
_SETTERS, _GETTERS = ("seed", "setstate", "set_state"), ("getstate", "get_state")


@dataclass(frozen=True)
class KeptFiles:
    """The files that plays write lie in a new folder. Varied, the same plays have been there before."""

    paths: tuple[str, ...]
    """All temporary files go there too."""
    starts_empty: bool
    """Or with a copy of what they hold now."""


@dataclass(frozen=True)
class Variation:
    source: Cause | None = None
    """None is the control."""
    key: int = 1
    """Which other values the source gives."""
    sites: tuple[str, ...] | None = None
    """The lines whose calls get the other values; None for all."""
    pins_threads: bool = True
    varies_seeded: bool = False
    """Lines get other values from a global generator even after the environment has seeded it."""
    files: KeptFiles | None = None


class Sites:
    """Notes each calling line, and says which values it gets."""

    def __init__(self, variation: Variation) -> None:
        self.variation = variation
        self.calls: dict[Cause, Counter[str]] = {}
        self._names: dict[tuple[str, int], str] = {}

    def key(self, source: Cause, site: str | None = None) -> int:
        """0 gives the control's values."""
        varied = self.variation
        is_varied = source is varied.source and (varied.sites is None or site in varied.sites)
        return varied.key if is_varied else 0

    def note(self, source: Cause) -> tuple[str, int, int]:
        """The calling line, empty if it is ours; its key; and how often it has called."""
        site = self._site(sys._getframe(1))
        calls = self.calls.setdefault(source, Counter())
        calls[site] += 1
        return site, self.key(source, site), calls[site]

    def _site(self, frame: FrameType | None) -> str:
        while frame is not None and not str(frame.f_globals.get("__name__")).startswith(_OUR_CALLS):
            module, file = f"{frame.f_globals.get('__name__')}.", frame.f_code.co_filename
            standard = file.startswith("<") or (file.startswith(_STANDARD_LIBRARY) and "-packages" not in file)
            if not standard and not module.startswith(("envaudit.", *_GO_BETWEENS)):
                place = (file, frame.f_lineno)
                if place not in self._names:
                    self._names[place] = f"{clean(file)}:{frame.f_lineno}"
                return self._names[place]
            frame = frame.f_back
        return ""


def pin_sources(variation: Variation) -> Callable[[], dict[str, list[str]]]:
    """Returns a function that gives, for each source that was called on, the lines that did."""
    sites = Sites(variation)
    _pin_entropy(sites)
    _pin_generators(sites)
    for offset, name in enumerate(("getpid", "getppid")):
        # Past the largest id that a system gives out, so that a signal sent to it reaches nobody.
        replace(os, name, lambda offset=offset: 2**23 + offset + 1237 * sites.note(Cause.PROCESS_ID)[1])
    if variation.pins_threads:
        pin_threads(sites.key(Cause.THREADS), on_start=partial(sites.note, Cause.THREADS))
    _pin_clocks(sites)
    if key := sites.key(Cause.ADDRESS_ORDER):
        _scatter(key)
    return lambda: {source.value: [site for site in calls if site] for source, calls in sites.calls.items()}


def _pin_entropy(sites: Sites) -> None:
    def entropy(size: int, flags: int = 0) -> bytes:
        return hashlib.shake_256(repr(sites.note(Cause.UNSEEDED_GENERATOR)).encode()).digest(size)

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        real_seed(generator, entropy(16) if a is None else a, version)

    real_seed = random.Random.seed
    for owner, name in ((os, "urandom"), (os, "getrandom"), (random, "_urandom")):
        replace(owner, name, entropy)
    setattr(random.Random, "seed", seed)  # noqa: B010 (a method, to the type checker)


def _pin_clocks(sites: Sites) -> None:
    """They advance by a tick for each reading and by each sleep. A varied one starts later and runs at another rate."""
    elapsed, real_sleep = 0.0, time.sleep

    def read(*clock_id: int) -> float:
        nonlocal elapsed
        _, key, _ = sites.note(Cause.CLOCK)
        elapsed += _TICK_SECONDS
        return _EPOCH_SECONDS + key * 34_218_061.37 + elapsed * (1 + 1.7 * key)

    def sleep(seconds: float) -> None:
        nonlocal elapsed
        elapsed += seconds
        real_sleep(seconds)

    set_wall_clock(read)
    for name in _CLOCKS:
        replace(time, name, read)
        replace(time, f"{name}_ns", lambda *clock_id: int(read() * 1e9))
    replace(time, "sleep", sleep)


def _scatter(key: int) -> None:
    """Leaves holes of every small size in the heap, so that new objects get other addresses."""
    generator = random.Random(key)
    blocks = [bytes(generator.randrange(2, 200)) for _ in range(20_000)] + [object() for _ in range(2_000)]
    _clutter.extend(generator.sample(blocks, len(blocks) // 2))
    generator.shuffle(blocks)


def _pin_generators(sites: Sites) -> None:
    numpy_home = getattr(np.random, "mtrand")  # noqa: B009 (absent from some type stubs)
    # scipy and others draw from the object behind the functions.
    numpy_home._rand = _Generator(sites, Cause.GLOBAL_NUMPY_RNG, numpy_home._rand).stand_in(np.random)
    vars(random)["_inst"] = _Generator(sites, Cause.GLOBAL_PYTHON_RNG, vars(random)["_inst"]).stand_in(random)


class _Generator:
    def __init__(self, sites: Sites, source: Cause, real: Any) -> None:
        self._sites, self._source, self._real = sites, source, real
        real.seed(sites.key(source))
        self._streams: dict[str, Any] = {}
        self._is_seeded = False

    def stand_in(self, module: Any) -> Any:
        """Replaces the module's functions. Returns an object of the generator's class that has them as its methods."""
        twin = type(type(self._real).__name__, (type(self._real),), {})(0)
        for name, value in list(vars(module).items()):
            is_method = getattr(value, "__self__", None) is self._real or name == "seed"
            if name in _GETTERS:
                setattr(twin, name, value)
            elif is_method and hasattr(self._real, name):
                replace(module, name, partial(self._set if name in _SETTERS else self._draw, name))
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
            draw = getattr(self._real, name)
            if not (key and self._sites.variation.varies_seeded):
                return draw(*arguments, **keywords)
            # The real generator moves on as it would have, so that every other line keeps its values.
            draw(*(map(copy.copy, arguments) if name == "shuffle" else arguments), **keywords)
        if site not in self._streams:
            self._streams[site] = type(self._real)(zlib.crc32(f"{site} {key}".encode()))
        return getattr(self._streams[site], name)(*arguments, **keywords)
