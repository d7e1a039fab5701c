"""The memory that environments share with the recorder: each one's latest frame and its counters."""

from __future__ import annotations

import fcntl
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.trajectory.pictures import fitted

_COUNTS = (
    *("steps", "episodes", "terminations", "truncations", "non_finite_rewards", "height", "width"),
    *("episode", "episode_length", "episode_non_finite"),
)
_SUMS = ("reward", "shaped_reward", "episode_reward", "episode_shaped_reward")
COUNTERS = np.dtype([*((name, np.int64) for name in _COUNTS), *((name, np.float64) for name in _SUMS)])
MOST_BYTES = 4 << 30


class SharedFrames:
    """A copy, by pickle or fork, opens the same memory with a lock of its own.

    Writers hold the lock together, as each has its own slot; a reader holds it alone. The system frees the lock of a
    process that dies.
    """

    def __init__(self, path: str, inode: tuple[int, int], shape: tuple[int, int, int]) -> None:
        self._path, self._inode, self.shape = path, inode, shape
        self._pid = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFrames, (self._path, self._inode, self.shape)

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        if self._pid != os.getpid():
            # Once the recorder is closed, its descriptor's path can lead to any other file.
            if not os.path.exists(self._path) or _inode(os.stat(self._path)) != self._inode:
                raise UsageError("the recorder of this logger is closed")
            self._file, self._pid = open(self._path, "r+b"), os.getpid()  # noqa: SIM115 (lives as long as this)
            memory, count = mmap.mmap(self._file.fileno(), 0), self.shape[0]
            self._counters = np.ndarray(count, COUNTERS, memory)
            self._frames = np.ndarray((*self.shape, 3), np.uint8, memory, count * COUNTERS.itemsize)
        fcntl.flock(self._file, how)
        try:
            yield
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def write(self, slot: int, counters: Any, frame: Any = None) -> None:
        if frame is not None:
            frame = fitted(frame, *self.shape[1:])
            counters["height"], counters["width"] = frame.shape[:2]
        with self._locked(fcntl.LOCK_SH):
            self._counters[slot] = counters
            if frame is not None:
                self._frames[slot, : frame.shape[0], : frame.shape[1]] = frame

    def read(self, frames: Any = None) -> Any:
        """The counters. The frames of the same moment are copied into `frames`."""
        with self._locked(fcntl.LOCK_EX):
            if frames is not None:
                np.copyto(frames, self._frames)
            return self._counters.copy()

    def close(self) -> None:
        if self._pid:
            self._file.close()
            self._pid = 0


@contextmanager
def share_frames(count: int, height: int, width: int) -> Iterator[SharedFrames]:
    size = count * (COUNTERS.itemsize + height * width * 3)
    if size > MOST_BYTES or min(height, width) < 1:
        raise UsageError(f"{count} frames of {height} by {width} must have pixels, and at most {MOST_BYTES >> 30} GB")
    # Linux's nameless memory is gone after kill -9, and needs no room in /dev/shm.
    is_nameless = hasattr(os, "memfd_create") and os.path.isdir(f"/proc/{os.getpid()}/fd")
    with open(os.memfd_create("frames"), "r+b") if is_nameless else tempfile.NamedTemporaryFile() as file:
        file.truncate(size)
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}" if is_nameless else file.name
        shared = SharedFrames(path, _inode(os.stat(path)), (count, height, width))
        try:
            yield shared
        finally:
            shared.close()


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
