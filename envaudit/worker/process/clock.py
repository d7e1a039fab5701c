"""A clock for a shared machine. It runs while the process computes or waits, and not while others have its core."""

from __future__ import annotations

import contextlib
import os
import resource
from time import perf_counter, process_time
from typing import NamedTuple

from envaudit.worker.process import processes

_UNBROKEN_SECONDS = 5e-5
"""A shorter stretch is taken as it is. It can hardly have been interrupted, and to ask the kernel would disturb it."""


class Usage(NamedTuple):
    """What the kernel has counted for this process so far."""

    cpu_seconds: float
    """With that of its threads, and of its children that have ended."""
    pauses: int
    """How often it gave up its core of its own accord, to sleep or to wait for something."""
    queued_seconds: float
    """For how long it was ready to run and had no core. 0 where the kernel does not say."""


def split_idle(before: Usage, after: Usage, seconds: float) -> tuple[float, float]:
    """Of the seconds between two readings: those lost to other jobs, and those that the process chose to wait."""
    idle = max(0.0, seconds - (after.cpu_seconds - before.cpu_seconds))
    if after.pauses == before.pauses:
        return idle, 0.0
    lost = min(idle, after.queued_seconds - before.queued_seconds)
    return lost, idle - lost


class OwnClock:
    def __init__(self) -> None:
        self.waited_seconds = 0.0
        """The part of its time in which the process did not compute."""
        self._statistics: int | None = None
        with contextlib.suppress(OSError):
            self._statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._usage = self._read_usage()
        self._start = self._settled = self._last = perf_counter()

    def __call__(self) -> float:
        """Seconds since it was made."""
        now = perf_counter()
        if now - self._last > _UNBROKEN_SECONDS:
            return self._settle(now)
        self._last = now
        return now - self._start

    def _settle(self, now: float) -> float:
        usage, stretch = self._read_usage(), now - self._last
        lost, waited = split_idle(self._usage, usage, now - self._settled)
        if processes.is_parent():  # it may be they that had the core, at work for this process
            lost, waited = 0.0, lost + waited
        self._usage = usage
        self.waited_seconds += min(waited, stretch)
        reading = now - self._start - min(lost, stretch)
        self._settled = self._last = perf_counter()
        self._start = self._last - reading  # the clock stood still for all this
        return reading

    def _read_usage(self) -> Usage:
        cpu_seconds = process_time()  # first, as the kernel likes to hand the core over on this call
        queued_seconds = 0.0
        if self._statistics is not None:
            with contextlib.suppress(OSError, IndexError, ValueError):  # an environment may close every file
                queued_seconds = int(os.pread(self._statistics, 100, 0).split()[1]) / 1e9
        pauses = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        return Usage(cpu_seconds + processes.children_cpu_seconds(), pauses, queued_seconds)
