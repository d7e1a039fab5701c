"""Rendered frames: their one form, and how they lie in a journal beside a trajectory."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from envaudit.core.errors import UsageError
from envaudit.core.frames import pack, unpack

PICTURES = "rgb_array"
"""The render mode that gives them."""
PICTURE = b"F"
_HEAD = struct.Struct(">I?HH")
_MOST_SIDE = 1080


class Picture(NamedTuple):
    step: int
    is_reset: bool
    height: int
    width: int
    packed: bytes

    @property
    def frame(self) -> Any:
        return np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(self.height, self.width, 3)


def rgb(frame: Any) -> Any:
    """As uint8 of (height, width, 3), from that, grey or RGBA."""
    array = np.asarray(frame.cpu() if hasattr(frame, "cpu") else frame)
    shaped = array[..., None] if array.ndim == 2 else array
    has_integers = array.size and array.dtype.kind in "iu"
    is_bytes = has_integers and (array.dtype == np.uint8 or 0 <= array.min() <= array.max() < 256)
    if not (is_bytes and shaped.ndim == 3 and shaped.shape[2] in (1, 3, 4)):
        found = f"{array.dtype} of {array.shape}" if array.ndim else repr(frame)[:40]
        raise UsageError(f"a frame must be uint8 of (height, width, 3), not {found}")
    return np.broadcast_to(shaped[..., :3].astype(np.uint8, copy=False), (*shaped.shape[:2], 3))


def fitted(frame: Any, height: int, width: int) -> Any:
    """A frame that is larger loses rows and columns evenly."""
    frame = rgb(frame)
    stride = max(-(-frame.shape[0] // height), -(-frame.shape[1] // width))
    return frame[::stride, ::stride]


def pack_picture(step: int, is_reset: bool, frame: Any) -> bytes:
    frame = fitted(frame, _MOST_SIDE, _MOST_SIDE)
    return pack(PICTURE, _HEAD.pack(step, is_reset, *frame.shape[:2]) + zlib.compress(frame.tobytes(), 1))


def read_pictures(journal: bytes) -> Iterator[Picture]:
    for tag, payload in unpack(journal):
        if tag == PICTURE:
            yield Picture._make((*_HEAD.unpack_from(payload), payload[_HEAD.size :]))
