"""Pins entropy, the global generators, the clocks, the process id and the heap.

A varied source runs the same code as a pinned one and gives other values, so a variation differs in nothing else.
"""

from __future__ import annotations

import hashlib
import os
import random
import time
from collections.abc import Callable
from typing import Any

from envaudit.audit.in_stack.chance.generators import pin_generators
from envaudit.audit.in_stack.chance.sites import Sites, Variation
from envaudit.audit.in_stack.chance.threads import pin_threads
from envaudit.core.causes import Cause
from envaudit.worker.process.stand_in import replace, set_wall_clock

_EPOCH_SECONDS = 1_750_000_000.0
_TICK_SECONDS = 0.000_937
_CLOCKS = ("monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
_clutter: list[object] = []


def pin_sources(variation: Variation) -> Callable[[], dict[str, list[str]]]:
    """Returns a function that gives, for each source that was called on, the lines that did."""
    sites = Sites(variation)
    _pin_entropy(sites)
    pin_generators(sites, variation)
    _pin_process_id(sites)
    if variation.pins_threads:
        pin_threads(sites)
    _Clock(sites).pin()
    if sites.key(Cause.ADDRESS_ORDER):
        _scatter(sites.key(Cause.ADDRESS_ORDER))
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


def _pin_process_id(sites: Sites) -> None:
    for offset, name in enumerate(("getpid", "getppid")):
        # Past the largest id that a system gives out, so that a signal sent to it reaches nobody.
        replace(os, name, lambda offset=offset: 2**23 + offset + 1237 * sites.note(Cause.PROCESS_ID)[1])


class _Clock:
    """Advances by a tick for each reading and by each sleep. A varied clock starts later and runs at another rate."""

    def __init__(self, sites: Sites) -> None:
        self._sites, self._elapsed = sites, 0.0

    def read(self, *clock_id: int) -> float:
        _, key, _ = self._sites.note(Cause.CLOCK)
        self._elapsed += _TICK_SECONDS
        return _EPOCH_SECONDS + key * 34_218_061.37 + self._elapsed * (1 + 1.7 * key)

    def pin(self) -> None:
        def sleep(seconds: float) -> None:
            self._elapsed += seconds
            real_sleep(seconds)

        real_sleep = time.sleep
        set_wall_clock(self.read)
        for name in _CLOCKS:
            replace(time, name, self.read)
            replace(time, f"{name}_ns", lambda *clock_id: int(self.read() * 1e9))
        replace(time, "sleep", sleep)


def _scatter(key: int) -> None:
    """Leaves holes of every small size in the heap, so that new objects get other addresses."""
    generator = random.Random(key)
    blocks = [bytes(generator.randrange(2, 200)) for _ in range(20_000)] + [object() for _ in range(2_000)]
    _clutter.extend(generator.sample(blocks, len(blocks) // 2))
    generator.shuffle(blocks)
