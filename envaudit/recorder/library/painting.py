"""The background thread that turns snapshots into the video's frames."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.text import clean
from envaudit.recorder.library.labels import Labels
from envaudit.recorder.library.layout import Layout
from envaudit.recorder.library.shared_frames import SharedFrames
from envaudit.recorder.library.tiling import Tiler
from envaudit.recorder.library.video import Video

_IN_FLIGHT = 2
"""Snapshots: one is painted while the next is taken. A slow encoder holds up the caller, and memory stays flat."""


@dataclass(frozen=True)
class CallersFrames:
    """A batch that the caller keeps current, in place of the frames that loggers show."""

    frames: Any
    sizes: Sequence[Sequence[int]] | None = None
    lock: AbstractContextManager[Any] | None = None


def choose_device(wanted: str) -> tuple[str, str | None]:
    """`numpy`, or a device of torch's; and why torch was passed over, if it failed its trial."""
    if wanted == "numpy" or (wanted == "auto" and importlib.util.find_spec("torch") is None):
        return "numpy", None
    try:
        torch = importlib.import_module("torch")
        device = ("cuda" if torch.cuda.is_available() else "cpu") if wanted == "auto" else wanted
        torch.zeros(1, device=device).add_(1).cpu()
    except Exception as error:
        if wanted == "auto":
            return "numpy", clean(error)
        raise UsageError(f"torch cannot use the device {wanted}: {clean(error)}") from error
    return device, None


class Painter:
    def __init__(
        self,
        shared: SharedFrames,
        own: CallersFrames | None,
        layout: Layout,
        names: Sequence[str],
        video: Video,
        device: str,
    ) -> None:
        self.seconds, self.painted = 0.0, 0
        """Spent on snapshots, tiling and labels, but not on waiting for the encoder; and on how many pictures."""
        self.marks: dict[int, str] = {}
        """Words that stand in place of a tile's score."""
        self._shared, self._own, self._video, self._device = copy.copy(shared), own, video, device
        self._tiler, self._labels = Tiler(layout), Labels(layout, names)
        self._free: queue.Queue[Any] = queue.Queue()
        self._due: queue.Queue[Callable[[], Any] | None] = queue.Queue()
        self.error: Exception | None = None
        for _ in range(_IN_FLIGHT):
            self._free.put(None if own else self._buffer((*shared.shape, 3)))
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _buffer(self, shape: tuple[int, ...]) -> Any:
        if self._device == "numpy":
            return np.zeros(shape, np.uint8)
        torch = importlib.import_module("torch")
        return torch.zeros(shape, dtype=torch.uint8, device="cpu", pin_memory=self._device.startswith("cuda"))

    def capture(self, times: int) -> Any:
        """Takes a snapshot now, to stand for so many frames. Returns its counters."""
        buffer = self._free.get()
        if self.error is not None:
            self._free.put(buffer)
            raise self.error
        started, own = time.perf_counter(), self._own
        if own is None:
            frames = buffer
            counters = self._shared.read(buffer if self._device == "numpy" else buffer.numpy())
            sizes: Any = np.column_stack([counters["height"], counters["width"]])
        else:
            with own.lock or nullcontext():
                frames = own.frames.copy() if isinstance(own.frames, np.ndarray) else own.frames.clone()
                if getattr(frames, "is_cuda", False):  # the copy must be over before another process writes
                    importlib.import_module("torch").cuda.current_stream(frames.device).synchronize()
                counters, sizes = self._shared.read(), own.sizes
        scores = [self.marks.get(tile) or _short(score) for tile, score in enumerate(counters["episode_reward"])]
        taken = time.perf_counter() - started

        def paint() -> None:
            started = time.perf_counter()
            try:
                is_placed = own is not None or self._device == "numpy"
                picture = self._tiler.tile(frames if is_placed else frames.to(self._device), sizes)
            except Exception as error:
                self.error = error
                return
            finally:
                self._free.put(buffer)
            self._labels.draw(picture, scores)
            self.seconds += taken + time.perf_counter() - started
            self.painted += 1
            for _ in range(times):
                self._video.write(picture)

        self._due.put(paint)
        return counters

    def _work(self) -> None:
        for paint in iter(self._due.get, None):
            try:
                paint()
            except Exception as error:
                self.error = error

    def close(self) -> None:
        self._due.put(None)
        self._thread.join()
        self._shared.close()
        self._video.close()
        if self.error is not None:
            self._video.failure = f"it stopped after {self._video.frames} frames: {self.error}"


def _short(score: float) -> str:
    if not abs(score) < 1e7:
        return f"{score:.2e}"
    return f"{score:.0f}" if abs(score) >= 100 or score == round(score) else f"{score:.2f}"
