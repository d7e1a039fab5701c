"""Turns snapshots into the video's frames, in a background thread. The font is our own, as a stack may have none."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import queue
import threading
import time
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.text import clean
from envaudit.recorder.library.logger import SharedFrames
from envaudit.recorder.library.tiling import Layout, Tiler
from envaudit.recorder.library.video import Video

_FONT = """
    0 4444404 aa00000 aavavaa 4fke5u4 pp248jj cic8lid 4400000 2488842 8422248 0level0 044v440 0000648 000e000
    00000cc 11248gg ehjlphe 4c4444e eh168gv u11e11u 26aiv22 vgu11he egguhhe v122444 ehhehhe ehhf11e 0040040 0040048
    248g842 00v0v00 8421248 eh16404 ehnlngf ehhvhhh uhhuhhu ehggghe uhhhhhu vgguggv vgguggg fggjhhf hhhvhhh e44444e
    11111he hikokih ggggggv hrllhhh hppljjh ehhhhhe uhhuggg ehhhlid uhhuihh fgge11u v444444 hhhhhhe hhhhaa4 hhhllrh
    hha4ahh hha4444 v1248gv e88888e gg84211 e22222e 4ah0000 000000v 8400000 00e1fhf gguhhhu 00fgggf 11fhhhf 00ehvgf
    68u8888 00fhhhf1e gguhhhh 40c444e 2062222ic ggikoki c444446 00ullll 00uhhhh 00ehhhe 00uhhhugg 00fhhhf11 00noggg
    00fge1u 88u8887 00hhhhf 00hhaa4 00hhlla 00ha4ah 00hhhhf1e 00v248v 344o443 4444444 o44344o 008l200
"""
"""The printable ASCII characters in order. Each digit, of base 32, is one row of five pixels."""
GLYPH_WIDTH, GLYPH_HEIGHT = 6, 11
_ROWS = np.array([[int(row, 32) for row in f"0{glyph}".ljust(GLYPH_HEIGHT, "0")] for glyph in _FONT.split()])
_GLYPHS = 255 * np.unpackbits((_ROWS[..., None] << 3).astype(np.uint8), axis=2, count=GLYPH_WIDTH)
_IN_FLIGHT = 2
"""Snapshots: one is painted while the next is taken. A slow encoder holds up the caller, and memory stays flat."""


def render_text(text: str, scale: int) -> Any:
    """White on black, of (height, width)."""
    letters = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    codes = [ord(letter if " " <= letter <= "~" else "?") - ord(" ") for letter in letters]
    return np.hstack(list(_GLYPHS[codes or [0]])).repeat(scale, 0).repeat(scale, 1)


def shortened(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return text[: room - 1] + "~" if room > 0 else ""


class Labels:
    """A darkened band at the foot of each tile, with its name on the left and its score on the right."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self.layout, self._names = layout, names
        self._scale = max(1, min(4, layout.tile_width // 160, layout.tile_height // 110))
        self._height = GLYPH_HEIGHT * self._scale
        self._room = layout.tile_width // (GLYPH_WIDTH * self._scale) - 1
        self._bands = np.zeros((layout.rows, self._height, layout.columns * layout.tile_width, 3), np.uint8)
        self._scores: list[str | None] = [None] * layout.count

    def draw(self, picture: Any, scores: Sequence[str]) -> None:
        layout = self.layout
        if layout.tile_height < 3 * self._height:  # it would hide the game
            return
        for tile, score in enumerate(scores):
            if score != self._scores[tile]:
                self._letter(tile, score)
        left, top = layout.corner
        for row, band in enumerate(self._bands, 1):
            foot = top + row * layout.tile_height
            under = picture[foot - self._height : foot, left : left + band.shape[1]]
            under >>= 2
            under |= band

    def _letter(self, tile: int, score: str) -> None:
        self._scores[tile] = score
        score = shortened(score, self._room)
        name = shortened(self._names[tile], max(0, self._room - len(score) - 1))
        letters = render_text(name.ljust(self._room - len(score)) + score, self._scale)
        (row, column), width = self.layout.cell(tile), self.layout.tile_width
        letters = letters[:, : width - 3 * self._scale]
        start = column * width + 3 * self._scale
        self._bands[row, :, start : start + letters.shape[1]] = letters[..., None]


def choose_device(wanted: str) -> tuple[str, str | None]:
    """`numpy`, or a device of torch's; and why torch or its GPU was passed over, if it failed its trial."""
    if wanted == "numpy" or (wanted == "auto" and importlib.util.find_spec("torch") is None):
        return "numpy", None
    try:
        torch = importlib.import_module("torch")
        with warnings.catch_warnings(record=True) as caught:  # only a warning tells of a driver that is too old
            warnings.simplefilter("always")
            device = ("cuda" if torch.cuda.is_available() else "cpu") if wanted == "auto" else wanted
        torch.zeros(1, device=device).add_(1).cpu()
    except Exception as error:
        if wanted == "auto":
            return "numpy", clean(error)
        raise UsageError(f"torch cannot use the device {wanted}: {clean(error)}") from error
    return device, clean(caught[0].message) if caught and device == "cpu" else None


@dataclass(frozen=True)
class CallersFrames:
    """A batch that the caller keeps current, in place of the frames that loggers show."""

    frames: Any
    sizes: Sequence[Sequence[int]]
    lock: AbstractContextManager[Any] | None


class Painter:
    def __init__(
        self, shared: SharedFrames, own: CallersFrames | None, labels: Labels, video: Video, device: str
    ) -> None:
        self.seconds, self.painted = 0.0, 0
        """Spent on snapshots, tiling and labels, but not on waiting for the encoder; and on how many pictures."""
        self.marks: dict[int, str] = {}
        """Words that stand in place of a tile's score."""
        self._shared, self._own, self._video, self._device = copy.copy(shared), own, video, device
        self._tiler, self._labels = Tiler(labels.layout), labels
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
