"""Plays on a copy of a new instance, in a fork. That is far cheaper than making another."""

from __future__ import annotations

import contextlib
import mmap
import os
import random
import struct
import sys
import threading
from collections.abc import Callable

from envaudit.worker.process import processes

_SECONDS = struct.Struct("d")


class ForkFailed(Exception):
    """The copy raised or died."""


def can_fork() -> bool:
    """macOS's system libraries do not survive a fork."""
    return sys.platform != "darwin" and os.environ.get("ENVAUDIT_START") != "spawn"


def count_descriptors() -> int:
    return _count("/proc/self/fd")


def is_copyable(descriptors: int) -> bool:
    """A fork loses threads, and shares children and open files with the original. `descriptors` were open before any
    instance was made."""
    has_threads = max(threading.active_count(), _count("/proc/self/task")) > 1
    return can_fork() and not has_threads and not processes.has_children() and count_descriptors() <= descriptors


def _count(folder: str) -> int:
    with contextlib.suppress(OSError):
        return len(os.listdir(folder))
    return 0


def in_fork(work: Callable[[], float]) -> float:
    """Returns the number that the work does."""
    state = random.getstate()  # Python reseeds `random` in a forked child
    with mmap.mmap(-1, _SECONDS.size) as shared:
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                random.setstate(state)
                shared[:] = _SECONDS.pack(work())
                processes.end_descendants()
                status = 0
            finally:
                os._exit(status)
        if os.waitpid(pid, 0)[1]:
            raise ForkFailed
        return float(_SECONDS.unpack(shared)[0])
